//! Makes a [`Program`] of a compiled kernel, whose PTX a test can then change.

use std::rc::Rc;

use ptx_dsl::prelude::*;
use ptx_sim::{Options, TensorMap};

use crate::program::{Argument, Program, map};

/// One block of a kernel that has no arguments yet.
pub fn from_text(ptx: &str, block: [u32; 3]) -> Program {
    Program {
        ptx: ptx.to_owned(),
        blocks: 1,
        block,
        dynamic_shared_bytes: 0,
        buffers: Vec::new(),
        arguments: Vec::new(),
        options: Options::default(),
    }
}

#[track_caller]
pub fn compiled<P>(kernel: Kernel<P>, target: Target) -> Program {
    let compiled = kernel.compile(target).unwrap();
    let dynamic_shared_bytes = compiled.dynamic_shared_bytes;
    Program { dynamic_shared_bytes, ..from_text(&compiled.ptx, compiled.block) }
}

impl Program {
    pub fn blocks(self, blocks: u32) -> Self {
        Self { blocks, ..self }
    }

    pub fn value(mut self, value: u64) -> Self {
        self.arguments.push(Argument::Value(value));
        self
    }

    /// Passes a new buffer as a slice.
    pub fn slice(mut self, words: impl IntoIterator<Item = u32>) -> Self {
        self.buffers.push(words.into_iter().collect());
        self.same_as_slice()
    }

    /// Passes the latest buffer again.
    pub fn same_as_slice(mut self) -> Self {
        let last = self.buffers.len() - 1;
        self.arguments.push(Argument::Address(last));
        let len = self.buffers[last].len();
        self.value(len as u64)
    }

    /// Passes a map of a new matrix, whose words count up from 0.
    pub fn matrix(mut self, [rows, columns]: [u64; 2], layout: TileLayout<2>) -> Self {
        let buffer = self.buffers.len();
        self.buffers.push((0..(rows * columns) as u32).collect());
        let tile = [layout.shape[1] as u16, layout.shape[0] as u16];
        let swizzle_bytes = layout.swizzle.row_bytes().unwrap_or(0) as u8;
        self.arguments.push(Argument::Map(Rc::new(move |addresses| TensorMap {
            swizzle_bytes,
            ..map(addresses[buffer], &[columns, rows], &[columns], &tile)
        })));
        self
    }
}
