//! A kernel's arguments: how they are written, and the memory and bytes that they become.

mod buffer;
mod map;
mod npy;
mod number;
mod pack;
mod syntax;

use std::path::{Path, PathBuf};

pub use buffer::Buffers;
pub use number::Scalar;
pub use pack::Packer;

use buffer::BufferSpec;
use map::MapSpec;

type Result<T> = std::result::Result<T, String>;

#[derive(Clone)]
pub struct Argument {
    /// What `ptr:`, `map:` and findings call its buffer.
    name: Option<String>,
    value: Value,
    /// For a field: its offset, in place of the next free one.
    at: Option<usize>,
}

#[derive(Clone)]
enum Value {
    Number(Scalar, u64),
    Bytes(Vec<u8>),
    File(PathBuf),
    Buffer(BufferSpec),
    Pointer(Place),
    Map(Place, MapSpec),
    Struct(Vec<Argument>),
    /// The address of a struct in global memory.
    Reference(Vec<Argument>),
}

/// What a parameter or an argument is, where that is known.
#[derive(Clone, Copy)]
pub enum Typed {
    Number(Scalar),
    Pointer(Scalar),
}

/// An address within a named buffer.
#[derive(Clone)]
struct Place {
    buffer: String,
    offset: u64,
}

impl Argument {
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn is_buffer(&self) -> bool {
        matches!(self.value, Value::Buffer(_))
    }

    /// Makes its relative paths start from `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        match &mut self.value {
            Value::File(path) => *path = folder.join(&path),
            Value::Buffer(spec) => spec.paths().for_each(|path| *path = folder.join(&path)),
            Value::Struct(fields) | Value::Reference(fields) => {
                fields.iter_mut().for_each(|field| field.anchor(folder));
            }
            _ => {}
        }
    }
}
