//! Arguments whose types are known only at run time, and their check against PTX parameters.

use crate::access::{Im2colStores, Stores, Writable};
use crate::error::{Result, require};
use crate::memory::Touch;
use crate::parameters::Parameters;
use crate::{Buffer, TensorMap};
use bytemuck::{NoUninit, Pod};
use ptx_dsl_ir::Parameter;
use std::any::TypeId;
use std::borrow::Cow;
use std::fmt;

/// What is passed for one parameter of a [`ForeignKernel`](super::ForeignKernel), or one field of it.
pub struct ForeignArgument<'a> {
    content: Content<'a>,
    touch: Option<Touch<'a>>,
    /// What is written over its bytes, and where.
    patches: Vec<(usize, Self)>,
}

enum Content<'a> {
    Plain { bytes: Vec<u8>, alignment: usize, kind: Kind },
    Map([u8; 128]),
    Fields(Vec<ForeignArgument<'a>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Integer,
    Float,
    Pointer,
    Other,
}

impl<'a> ForeignArgument<'a> {
    /// A number, a `bool`, or any other plain data. For a null pointer, pass `0u64`.
    pub fn value<T: NoUninit>(value: T) -> Self {
        let kind = if is_one_of::<T, f32, f64>() {
            Kind::Float
        } else if is_one_of::<T, u32, i32>()
            || is_one_of::<T, u64, i64>()
            || is_one_of::<T, usize, isize>()
        {
            Kind::Integer
        } else {
            Kind::Other
        };
        let bytes = bytemuck::bytes_of(&value).to_vec();
        Self::new(Content::Plain { bytes, alignment: align_of::<T>(), kind }, None)
    }

    /// Bytes that need no alignment, such as a struct that C++ code has filled in.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::new(Content::Plain { bytes: bytes.to_vec(), alignment: 1, kind: Kind::Other }, None)
    }

    /// The address of a buffer or a slice that the kernel only reads.
    pub fn buffer<T: Pod, A>(buffer: &'a Buffer<T, A>) -> Self {
        Self::pointer(buffer.address(), buffer.touch(false))
    }

    /// The address of a buffer or a slice that the kernel may write.
    pub fn buffer_mut<T: Pod, A: Writable>(buffer: &'a mut Buffer<T, A>) -> Self {
        Self::pointer(buffer.address(), buffer.touch(true))
    }

    /// A `CUtensorMap`, by value. The kernel may write through a store map only.
    pub fn map<T, const RANK: usize, Direction: 'static, const TILE_RANK: usize>(
        map: &'a TensorMap<T, RANK, Direction, TILE_RANK>,
    ) -> Self {
        let stores = is_one_of::<Direction, Stores, Im2colStores>();
        Self::new(Content::Map(map.encoded), Some(map.touch(stores)))
    }

    /// A struct, with its fields in order and padded as C does.
    pub fn structure(fields: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Content::Fields(fields.into_iter().collect()), None)
    }

    /// The same, with `field` in place of the bytes from `offset` on.
    #[must_use]
    pub fn with_field_at(mut self, offset: usize, field: Self) -> Self {
        self.patches.push((offset, field));
        self
    }

    fn new(content: Content<'a>, touch: Option<Touch<'a>>) -> Self {
        Self { content, touch, patches: Vec::new() }
    }

    fn pointer(address: u64, touch: Touch<'a>) -> Self {
        let bytes = address.to_le_bytes().to_vec();
        Self::new(Content::Plain { bytes, alignment: 8, kind: Kind::Pointer }, Some(touch))
    }

    /// Its bytes and their alignment.
    fn lay_out<'s>(
        &'s self,
        map_alignment: usize,
        touches: &mut Vec<Touch<'s>>,
    ) -> Result<(Vec<u8>, usize)> {
        touches.extend(self.touch.iter().map(|Touch { allocation, writes }| Touch {
            allocation: Cow::Borrowed(&**allocation),
            writes: *writes,
        }));
        let (mut bytes, alignment) = match &self.content {
            Content::Plain { bytes, alignment, .. } => (bytes.clone(), *alignment),
            Content::Map(bytes) => (bytes.to_vec(), map_alignment),
            Content::Fields(fields) => {
                let fields = fields.iter().map(|field| field.lay_out(map_alignment, touches));
                ptx_dsl_ir::c_struct(fields.collect::<Result<Vec<_>>>()?)
            }
        };
        for (offset, field) in &self.patches {
            let ((field, _), size) = (field.lay_out(map_alignment, touches)?, bytes.len());
            require!(
                offset.saturating_add(field.len()) <= size,
                "a field of {} bytes at offset {offset} does not fit in {size} bytes",
                field.len()
            );
            bytes[*offset..][..field.len()].copy_from_slice(&field);
        }
        Ok((bytes, alignment))
    }

    fn encode<'s>(
        &'s self,
        parameter: &Parameter,
        parameters: &mut Parameters,
        touches: &mut Vec<Touch<'s>>,
    ) -> Result<()> {
        let (mut bytes, _) = self.lay_out(parameter.map_alignment(), touches)?;
        let (size, needed) = (bytes.len(), parameter.bytes());
        let is_struct = matches!(self.content, Content::Fields(_));
        require!(
            size as u64 == needed || (is_struct && parameter.holds_padded(size)),
            "it is {self:?} of {size} bytes, but the parameter has {needed}"
        );
        let contradicts = match self.content {
            Content::Plain { kind: Kind::Other, .. } | Content::Map(_) | Content::Fields(_) => {
                false
            }
            Content::Plain { kind, .. } => parameter.contradicts(kind == Kind::Float),
        };
        require!(!contradicts, "it is {self:?}, but the parameter is `.{}`", parameter.ty);
        bytes.resize(needed as usize, 0);
        parameters.push(&bytes, (parameter.align as usize).clamp(1, 128).next_power_of_two())
    }
}

fn is_one_of<T: 'static, A: 'static, B: 'static>() -> bool {
    [TypeId::of::<A>(), TypeId::of::<B>()].contains(&TypeId::of::<T>())
}

pub(super) fn encode<'s>(
    arguments: &'s [ForeignArgument<'_>],
    declared: &[Parameter],
    parameters: &mut Parameters,
    touches: &mut Vec<Touch<'s>>,
) -> Result<()> {
    let line = |it: &Parameter| format!("\n  {}: {}", it.name, it.type_text());
    require!(
        arguments.len() == declared.len(),
        "it is given {} arguments, but takes {}{}",
        arguments.len(),
        declared.len(),
        String::from_iter(declared.iter().map(line))
    );
    for (index, (argument, parameter)) in arguments.iter().zip(declared).enumerate() {
        let name = &parameter.name;
        argument
            .encode(parameter, parameters, touches)
            .map_err(|error| error.about(format_args!("argument {index} (`{name}`)")))?;
    }
    Ok(())
}

impl fmt::Debug for ForeignArgument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.content {
            Content::Plain { kind: Kind::Integer, .. } => "an integer",
            Content::Plain { kind: Kind::Float, .. } => "a float",
            Content::Plain { kind: Kind::Pointer, .. } => "a pointer",
            Content::Plain { kind: Kind::Other, .. } => "a value",
            Content::Map(_) => "a tensor map",
            Content::Fields(_) => "a struct",
        })
    }
}
