//! A kernel, ready to be compiled for a target.

use crate::BuildError;
use crate::abi::Compiled;
use ptx_ir::Target;
use std::marker::PhantomData;

/// What calling a `#[kernel]` function gives. `P` is the tuple of its parameter types as written,
/// with `'static` for each lifetime: `(f32, &'static [f32], &'static mut [f32])`.
pub struct Kernel<P> {
    name: &'static str,
    compile: std::sync::Arc<dyn Fn(Target) -> Result<Compiled, BuildError> + Send + Sync>,
    parameters: PhantomData<fn(P)>,
}

impl<P> Kernel<P> {
    /// The function's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The PTX, with source locations, and what a launch must know.
    pub fn compile(&self, target: Target) -> Result<Compiled, BuildError> {
        (self.compile)(target)
    }
}
