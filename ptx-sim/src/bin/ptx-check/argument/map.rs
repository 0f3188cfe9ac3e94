//! Tensor maps. Dimensions are written outermost first, and the hardware counts the other way.

use ptx_sim::{TensorElement, TensorMap};

use super::Result;
use super::buffer::Buffer;
use super::number::{Scalar, extents};
use super::syntax::Options;

#[derive(Clone)]
pub struct MapSpec {
    element: Option<TensorElement>,
    shape: Option<Vec<u64>>,
    strides: Option<Vec<u64>>,
    box_shape: Vec<u64>,
    steps: Option<Vec<u64>>,
    swizzle_bytes: u8,
    fills_nan: bool,
}

impl MapSpec {
    pub fn new(options: &mut Options) -> Result<Self> {
        let ty = |name: &str| match name {
            "tf32" => Ok(TensorElement::Tf32),
            _ => name.parse().map(element),
        };
        let swizzle = |text: &str| text.parse().or(Err("expected 0, 32, 64 or 128".to_owned()));
        let outside = |text| match text {
            "zero" | "nan" => Ok(text == "nan"),
            _ => Err("expected zero or nan".to_owned()),
        };
        Ok(Self {
            box_shape: options
                .take("box", extents)?
                .ok_or("a map needs the box that one copy moves, as in map:a,box=64x32")?,
            element: options.take("type", ty)?,
            shape: options.take("shape", extents)?,
            strides: options.take("strides", extents)?,
            steps: options.take("steps", extents)?,
            swizzle_bytes: options.take("swizzle", swizzle)?.unwrap_or(0),
            fills_nan: options.take("outside", outside)?.unwrap_or(false),
        })
    }

    pub fn encode(&self, buffer: &Buffer, address: u64) -> Result<[u8; 128]> {
        let element = self.element.unwrap_or(element(buffer.element()));
        let is_whole =
            address == buffer.address && element.bytes() == buffer.element().bytes() as u64;
        let shape = self.shape.as_ref().or(is_whole.then_some(&buffer.shape));
        let shape =
            shape.ok_or("a map with an offset, or elements of another size, needs `shape`")?;
        let rank = shape.len();
        let inside_out = |key: &str, numbers: &[u64]| match numbers.len() {
            given if given == rank => Ok(Vec::from_iter(numbers.iter().rev().copied())),
            given => {
                Err(format!("`{key}` has {given} numbers, but the tensor's shape is {shape:?}"))
            }
        };
        let extents = inside_out("shape", shape)?;
        let dense = |inner| extents[..inner].iter().copied().fold(1, u64::saturating_mul);
        let strides = match &self.strides {
            Some(strides) => inside_out("strides", strides)?,
            None => (0..rank).map(dense).collect(),
        };
        let box_extents = inside_out("box", &self.box_shape)?;
        if strides[0] != 1 {
            return Err("the last of a map's strides must be 1".to_owned());
        }
        let pitch = |stride: &u64| stride.saturating_mul(element.bytes());
        let pitches = Vec::from_iter(strides[1..].iter().map(pitch));
        let box_extents = Vec::from_iter(box_extents.iter().map(|&n| n.try_into().unwrap_or(0)));
        let mut map = TensorMap::tiled(address, element, &extents, &pitches, &box_extents);
        (map.swizzle_bytes, map.fills_nan) = (self.swizzle_bytes, self.fills_nan);
        if let Some(steps) = &self.steps {
            for (stride, step) in map.element_strides.iter_mut().zip(inside_out("steps", steps)?) {
                *stride = step.try_into().unwrap_or(0);
            }
        }
        map.broken_rule().map_or(Ok(map.encode()), |rule| Err(format!("a tensor map needs {rule}")))
    }
}

fn element(ty: Scalar) -> TensorElement {
    match ty {
        Scalar::Bf16 => TensorElement::Bf16,
        Scalar::Float(2) => TensorElement::F16,
        Scalar::Float(4) => TensorElement::F32,
        Scalar::Float(_) => TensorElement::F64,
        Scalar::Signed(4) => TensorElement::I32,
        Scalar::Signed(8) => TensorElement::I64,
        Scalar::Unsigned(4) => TensorElement::U32,
        Scalar::Unsigned(8) => TensorElement::U64,
        _ if ty.bytes() == 2 => TensorElement::U16,
        _ => TensorElement::U8,
    }
}
