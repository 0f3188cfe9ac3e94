//! The simulator's counterpart of `CUtensorMap`.

use ptx_dsl_ir::{MapField, Type};

use crate::report::Fault;

/// A view of global memory for `cp.async.bulk.tensor`, with the arguments of
/// `cuTensorMapEncodeTiled` or `cuTensorMapEncodeIm2col`. Dimensions are **innermost first**;
/// entries past `rank` are ignored.
///
/// A map that the driver would refuse is a finding about the copy that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// The device address of the first element.
    pub address: u64,
    /// The type of an element.
    pub element: TensorElement,
    /// The number of dimensions: 1 to 5.
    pub rank: u8,
    /// The tensor's size in elements.
    pub extents: [u64; 5],
    /// Bytes from one index to the next in dimensions 1 and up. Dimension 0 is contiguous.
    pub strides: [u64; 4],
    /// The size in elements of the box that one copy spans. For im2col: its channels and its pixels.
    pub box_extents: [u16; 5],
    /// A copy takes every n-th index of each dimension but the innermost: 1 to 8.
    pub element_strides: [u8; 5],
    /// The width of the swizzle: 32, 64 or 128, or 0 for none.
    pub swizzle_bytes: u8,
    /// Whether floats outside the tensor load as NaN rather than zero.
    pub fills_nan: bool,
    /// For im2col: what is added to the first and to the last index of width, height and depth, to
    /// give the corners of the pixels that copies walk over.
    pub im2col: Option<[[i16; 3]; 2]>,
}

/// The type of a [`TensorMap`]'s elements, numbered as `CUtensorMapDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "most names are the whole story")]
pub enum TensorElement {
    U8,
    U16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
    Bf16,
    /// Sums flush subnormals.
    F32Ftz,
    /// An `f32` that loads round to ten bits of fraction.
    Tf32,
    /// Both of those.
    Tf32Ftz,
}

impl TensorElement {
    /// All of them, numbered as `tensormap.replace` does.
    pub const ALL: [Self; 13] = {
        use TensorElement::*;
        [U8, U16, U32, I32, U64, I64, F16, F32, F32Ftz, F64, Bf16, Tf32, Tf32Ftz]
    };

    /// The type in which reductions compute.
    pub const fn ty(self) -> Type {
        match self {
            Self::U8 => Type::U8,
            Self::U16 => Type::U16,
            Self::U32 => Type::U32,
            Self::I32 => Type::S32,
            Self::U64 => Type::U64,
            Self::I64 => Type::S64,
            Self::F16 => Type::F16,
            Self::Bf16 => Type::Bf16,
            Self::F64 => Type::F64,
            Self::F32 | Self::F32Ftz | Self::Tf32 | Self::Tf32Ftz => Type::F32,
        }
    }

    /// Its size.
    pub fn bytes(self) -> u64 {
        self.ty().bytes().into()
    }
}

pub(crate) const MAP_BYTES: usize = 128;
const MAGIC: [u8; 4] = *b"tmap";

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Encoded {
    magic: [u8; 4],
    /// An index into [`TensorElement::ALL`].
    element: u8,
    rank: u8,
    swizzle_bytes: u8,
    fills_nan: u8,
    address: u64,
    extents: [u64; 5],
    strides: [u64; 4],
    box_extents: [u16; 5],
    corners: [[i16; 3]; 2],
    element_strides: [u8; 5],
    is_im2col: u8,
    is_interleaved: u8,
    unused: [u8; 11],
}

impl Encoded {
    fn new(bytes: [u8; MAP_BYTES]) -> Result<Self, Fault> {
        let encoded: Self = bytemuck::cast(bytes);
        if encoded.magic != MAGIC || usize::from(encoded.element) >= TensorElement::ALL.len() {
            let problem = "its tensor map operand does not point at a tensor map";
            return Err(Fault::InvalidCopy(problem.to_owned()));
        }
        Ok(encoded)
    }
}

impl TensorMap {
    /// A tiled map with no swizzle that takes every element and fills with zeros. Its rank is the
    /// number of `extents`.
    pub fn tiled(
        address: u64,
        element: TensorElement,
        extents: &[u64],
        strides: &[u64],
        box_extents: &[u16],
    ) -> Self {
        fn padded<T: Copy + Default, const N: usize>(values: &[T]) -> [T; N] {
            std::array::from_fn(|index| values.get(index).copied().unwrap_or_default())
        }
        Self {
            address,
            element,
            rank: extents.len().try_into().unwrap_or(u8::MAX),
            extents: padded(extents),
            strides: padded(strides),
            box_extents: padded(box_extents),
            element_strides: [1; 5],
            swizzle_bytes: 0,
            fills_nan: false,
            im2col: None,
        }
    }

    /// The opaque bytes to pass to a kernel. Only the simulator understands them.
    pub fn encode(&self) -> [u8; 128] {
        bytemuck::cast(Encoded {
            magic: MAGIC,
            element: TensorElement::ALL.iter().take_while(|&&it| it != self.element).count() as u8,
            rank: self.rank,
            swizzle_bytes: self.swizzle_bytes,
            fills_nan: self.fills_nan.into(),
            address: self.address,
            extents: self.extents,
            strides: self.strides,
            box_extents: self.box_extents,
            corners: self.im2col.unwrap_or_default(),
            element_strides: self.element_strides,
            is_im2col: self.im2col.is_some().into(),
            is_interleaved: 0,
            unused: [0; _],
        })
    }

    /// How many bits an im2col map of this rank, 3 to 5, has for each corner and each offset.
    pub const fn im2col_bits(rank: usize) -> u32 {
        16 / (rank as u32 - 2)
    }

    /// The valid map that these bytes encode, or what is wrong with them.
    pub(crate) fn decode(bytes: [u8; MAP_BYTES]) -> Result<Self, Fault> {
        let encoded = Encoded::new(bytes)?;
        if encoded.is_interleaved != 0 {
            return Err(Fault::Unmodelled("a tensor map with an interleaved layout".into()));
        }
        let map = Self {
            address: encoded.address,
            element: TensorElement::ALL[usize::from(encoded.element)],
            rank: encoded.rank,
            extents: encoded.extents,
            strides: encoded.strides,
            box_extents: encoded.box_extents,
            element_strides: encoded.element_strides,
            swizzle_bytes: encoded.swizzle_bytes,
            fills_nan: encoded.fills_nan != 0,
            im2col: (encoded.is_im2col != 0).then_some(encoded.corners),
        };
        let refuse =
            |rule| Fault::InvalidCopy(format!("a tensor map needs {rule}, but this is {map:?}"));
        map.broken_rule().map(refuse).map_or(Ok(map), Err)
    }

    /// `tensormap.replace`. A map may break the rules between edits, until a copy uses it.
    pub(crate) fn replace(
        bytes: [u8; MAP_BYTES],
        field: MapField,
        dimension: usize,
        value: u64,
    ) -> Result<[u8; MAP_BYTES], Fault> {
        // Triton makes a map by editing zeros.
        let blank = (bytes == [0; _]).then(|| Encoded { magic: MAGIC, ..bytemuck::cast(bytes) });
        let mut map = blank.map_or_else(|| Encoded::new(bytes), Ok)?;
        if map.is_im2col != 0 && !matches!(field, MapField::Address) {
            return Err(Fault::Unmodelled(format!("a new `{field}` in an im2col map")));
        }
        let small = u8::try_from(value).unwrap_or(u8::MAX);
        match field {
            MapField::Address => map.address = value,
            MapField::Rank => map.rank = small.saturating_add(1),
            MapField::BoxExtent => {
                map.box_extents[dimension] = value.try_into().unwrap_or(u16::MAX)
            }
            MapField::Extent => map.extents[dimension] = value,
            MapField::Stride => map.strides[dimension] = value,
            MapField::ElementStride => map.element_strides[dimension] = small,
            MapField::Element => map.element = small,
            MapField::Interleave => map.is_interleaved = small,
            MapField::Swizzle => map.swizzle_bytes = if small == 0 { 0 } else { 16 << small },
            MapField::Fill => map.fills_nan = small,
        }
        Ok(bytemuck::cast(map))
    }

    /// The size of the box's innermost dimension in bytes.
    pub(crate) fn row_bytes(&self) -> u64 {
        u64::from(self.box_extents[0]) * self.element.bytes()
    }

    /// The first and the last index of a spatial dimension that an im2col copy walks over.
    pub(crate) fn pixel_bounds(&self, dimension: usize) -> [i64; 2] {
        let corners = self.im2col.unwrap_or_default();
        let [lower, upper] = corners.map(|corner| i64::from(corner[dimension - 1]));
        [lower, self.extents[dimension].cast_signed().saturating_add(upper - 1)]
    }

    /// What a map needs and this one lacks, if the driver would refuse it.
    pub fn broken_rule(&self) -> Option<&'static str> {
        let rank = usize::from(self.rank);
        if !(1..=5).contains(&rank) {
            return Some("1 to 5 dimensions");
        }
        let swizzle = u64::from(self.swizzle_bytes);
        let stride_fits = |stride: &u64| stride.is_multiple_of(16) && *stride < 1 << 40;
        let box_extents = &self.box_extents[..if self.im2col.is_some() { 1 } else { rank }];
        let rules = [
            (self.address.is_multiple_of(16), "an address that is a multiple of 16"),
            (
                self.extents[..rank].iter().all(|n| (1..=1 << 32).contains(n)),
                "extents of 1 to 2^32",
            ),
            (
                self.strides[..rank - 1].iter().all(stride_fits),
                "strides that are multiples of 16 bytes and below 2^40",
            ),
            (box_extents.iter().all(|n| (1..=256).contains(n)), "box extents of 1 to 256"),
            (
                self.element_strides[..rank].iter().all(|n| (1..=8).contains(n)),
                "element strides of 1 to 8",
            ),
            (self.row_bytes().is_multiple_of(16), "box rows that are a multiple of 16 bytes"),
            (matches!(swizzle, 0 | 32 | 64 | 128), "a swizzle of 32, 64 or 128 bytes, or none"),
            (swizzle == 0 || self.row_bytes() <= swizzle, "box rows no wider than its swizzle"),
            (!self.fills_nan || self.element.ty().is_float(), "floats to fill with NaN"),
        ];
        first_broken(rules).or_else(|| self.broken_im2col_rule(self.im2col?))
    }

    fn broken_im2col_rule(&self, corners: [[i16; 3]; 2]) -> Option<&'static str> {
        let rank = usize::from(self.rank);
        if rank < 3 {
            return Some("3 to 5 dimensions for im2col");
        }
        let limit = 1 << (Self::im2col_bits(rank) - 1);
        let mut corners = corners.iter().flat_map(|corner| &corner[..rank - 2]);
        first_broken([
            ((1..=1024).contains(&self.box_extents[1]), "1 to 1024 pixels for im2col"),
            (
                corners.all(|&corner| (-limit..limit).contains(&i32::from(corner))),
                "corners of 16, 8 or 5 bits for 3, 4 or 5 dimensions",
            ),
            (
                (1..rank - 1).all(|dimension| self.pixel_bounds(dimension).is_sorted()),
                "some pixel between its corners",
            ),
        ])
    }
}

fn first_broken<const N: usize>(rules: [(bool, &'static str); N]) -> Option<&'static str> {
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)
}
