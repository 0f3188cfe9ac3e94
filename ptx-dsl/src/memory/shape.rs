//! The layout of a value in GPU memory.

use crate::value::Plain;
use crate::value::fp8::Format;
use crate::{Array, Carry, Val};
use ptx_dsl_ir::Type;
use std::ops::Range;
use std::rc::Rc;

/// A type that can be in buffers and shared memory: a number, or an array or `#[repr(C)] #[device]`
/// struct of them. It has the layout there that it has on the host.
///
/// # Safety
/// The type consists of nothing but the [`Val`]s that `shape` lists, in that order.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be in GPU memory",
    note = "memory holds numbers, arrays and `#[device] #[repr(C)]` structs that are `Copy`; for a `bool`, use `u8`"
)]
pub unsafe trait Element: Carry + Copy + 'static {
    #[doc(hidden)]
    fn shape() -> Shape;
}

// SAFETY: it is one `Val`.
unsafe impl<T: Plain> Element for Val<T> {
    fn shape() -> Shape {
        Shape::leaf(T::TYPE, T::FP8.map(Format::name))
    }
}

// SAFETY: it is a transparent array of elements.
unsafe impl<T: Element, const N: usize> Element for Array<T, N> {
    fn shape() -> Shape {
        Shape::array(T::shape(), N)
    }
}

/// Where the scalars of a value are. They are its *leaves*, numbered in order.
#[derive(Clone, PartialEq)]
pub struct Shape(Rc<Node>);

struct Node {
    bytes: u64,
    align: u32,
    leaves: usize,
    kind: Kind,
    /// Tells a host which 8-bit float a `b8` is. Memory does not care.
    fp8_name: Option<&'static str>,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        (self.bytes, self.align, self.leaves, &self.kind)
            == (other.bytes, other.align, other.leaves, &other.kind)
    }
}

#[derive(PartialEq)]
pub(crate) enum Kind {
    Scalar(Type),
    Array(Shape),
    Record(Vec<(u64, Shape)>),
}

impl Shape {
    pub(crate) fn scalar(ty: Type) -> Self {
        Self::leaf(ty, None)
    }

    fn leaf(ty: Type, fp8_name: Option<&'static str>) -> Self {
        Self(Rc::new(Node {
            bytes: ty.bytes().into(),
            align: ty.bytes(),
            leaves: 1,
            kind: Kind::Scalar(ty),
            fp8_name,
        }))
    }

    pub(crate) fn array(element: Self, len: usize) -> Self {
        let Node { bytes, align, leaves, .. } = *element.0;
        Self(Rc::new(Node {
            bytes: bytes * len as u64,
            align,
            leaves: leaves * len,
            kind: Kind::Array(element),
            fp8_name: None,
        }))
    }

    /// Lays out fields as C does.
    pub fn record(fields: &[Self], least_align: u32) -> Self {
        let (mut end, mut placed) = (0u64, Vec::new());
        for field in fields {
            let offset = end.next_multiple_of(field.align().into());
            end = offset + field.bytes();
            placed.push((offset, field.clone()));
        }
        let align = fields.iter().map(Self::align).fold(least_align, u32::max);
        let leaves = fields.iter().map(Self::leaves).sum();
        Self(Rc::new(Node {
            bytes: end.next_multiple_of(align.into()),
            align,
            leaves,
            kind: Kind::Record(placed),
            fp8_name: None,
        }))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.bytes
    }

    pub(crate) fn align(&self) -> u32 {
        self.0.align
    }

    pub(crate) fn leaves(&self) -> usize {
        self.0.leaves
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub(crate) fn fp8_name(&self) -> Option<&'static str> {
        self.0.fp8_name
    }

    pub(crate) fn as_scalar(&self) -> Option<Type> {
        if let Kind::Scalar(ty) = self.0.kind { Some(ty) } else { None }
    }

    pub(crate) fn element(&self) -> Option<&Self> {
        if let Kind::Array(element) = &self.0.kind { Some(element) } else { None }
    }

    /// The direct part that holds a leaf, with the part's offset and first leaf.
    fn child(&self, leaf: usize) -> Option<(u64, usize, &Self)> {
        match &self.0.kind {
            Kind::Scalar(_) => None,
            Kind::Array(element) => {
                let index = leaf / element.leaves();
                Some((index as u64 * element.bytes(), index * element.leaves(), element))
            }
            Kind::Record(fields) => {
                let mut first = 0;
                fields.iter().find_map(|(offset, field)| {
                    first += field.leaves();
                    (leaf < first).then_some((*offset, first - field.leaves(), field))
                })
            }
        }
    }

    /// The outermost part that starts at `leaf` and is `wanted`, with its offset.
    pub(crate) fn find(
        &self,
        leaf: usize,
        wanted: &impl Fn(&Self) -> bool,
    ) -> Option<(u64, &Self)> {
        if leaf == 0 && wanted(self) {
            return Some((0, self));
        }
        let (offset, first, child) = self.child(leaf)?;
        child.find(leaf - first, wanted).map(|(inner, part)| (offset + inner, part))
    }

    /// The offset and type of each of these leaves.
    pub(crate) fn scalars(&self, leaves: Range<usize>) -> impl Iterator<Item = (u64, Type)> {
        leaves.filter_map(|leaf| {
            let (offset, part) = self.find(leaf, &|part| part.as_scalar().is_some())?;
            Some((offset, part.as_scalar()?))
        })
    }
}
