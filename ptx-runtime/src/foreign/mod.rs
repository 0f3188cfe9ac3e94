//! Kernels that another compiler has turned into PTX.

mod argument;
mod load;

pub use argument::ForeignArgument;
pub use load::ForeignPtx;

use crate::error::{Result, require};
use crate::memory::Touch;
use crate::parameters::Parameters;
use crate::queue::Queue;
use crate::{Error, Grid, LoadedKernel, Stream};
use bytemuck::Pod;
use std::sync::Arc;

/// Stands for the parameters of a kernel that rustc knows nothing of.
#[derive(Debug)]
pub enum Foreign {}

/// A kernel from [`Device::load_foreign`](crate::Device::load_foreign).
pub type ForeignKernel = LoadedKernel<Foreign>;

impl ForeignKernel {
    /// Puts a launch on the default stream, without waiting for it.
    ///
    /// # Errors
    /// A grid that does not fit, or arguments that differ from the PTX's parameters in number, in
    /// size, or in being floats. What goes wrong while the kernel runs comes from the next
    /// synchronising call.
    ///
    /// # Safety
    /// Nothing checks the kernel's accesses on a GPU. It may reach only the memory of its arguments
    /// and its module, and write only to arguments that were given for writing. On the simulator a
    /// breach cannot harm the process, so there the call is always sound.
    pub unsafe fn launch_foreign(
        &self,
        grid: Grid,
        arguments: &[ForeignArgument<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.submit_foreign(self.device().default_queue(), grid, arguments) }
            .map_err(|error| self.in_context(error))
    }

    /// [`launch_foreign`](Self::launch_foreign) on the given stream.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn launch_foreign_on(
        &self,
        stream: &Stream,
        grid: Grid,
        arguments: &[ForeignArgument<'_>],
    ) -> Result<()> {
        let queue = stream.queue_on(self.device());
        // SAFETY: the caller's promise.
        queue
            .and_then(|queue| unsafe { self.submit_foreign(queue, grid, arguments) })
            .map_err(|error| self.in_context(error))
    }

    unsafe fn submit_foreign(
        &self,
        queue: &Arc<Queue>,
        grid: Grid,
        arguments: &[ForeignArgument<'_>],
    ) -> Result<()> {
        let (device, module) = (self.device(), self.module());
        let mut parameters = Parameters::new();
        let mut touches: Vec<Touch<'_>> = Vec::new();
        argument::encode(arguments, &module.declared, &mut parameters, &mut touches)?;
        for touch in &touches {
            device.check_owns(&touch.allocation.device, "memory")?;
        }
        let grid = grid.resolve(&module.compiled, device.properties())?;
        // SAFETY: the sizes are those declared, and the caller vouches for the rest.
        unsafe { device.launch(queue, module, grid, &parameters, &mut touches) }
    }

    /// Sets the first elements of a `.const` or `.global` variable, by its name in the PTX, as
    /// `cudaMemcpyToSymbol` does. It synchronises the device first.
    pub fn write_variable<T: Pod>(&self, name: &str, values: &[T]) -> Result<()> {
        let (address, bytes) = self.variable(name)?;
        let given = size_of_val(values);
        require!(given <= bytes, "cannot write {given} bytes to `{name}`, which has {bytes}");
        // SAFETY: the range is within the variable, and the copy ends while `self` holds its module.
        unsafe { self.device().buffer_from_raw(address, values.len()) }?.copy_from_host(values)
    }

    /// The contents of a `.const` or `.global` variable. It synchronises the device first.
    pub fn read_variable<T: Pod>(&self, name: &str) -> Result<Vec<T>> {
        let (address, bytes) = self.variable(name)?;
        // SAFETY: the range is the variable, and the copy ends while `self` holds its module.
        unsafe { self.device().buffer_from_raw::<u8>(address, bytes) }?.cast()?.to_vec()
    }

    fn variable(&self, name: &str) -> Result<(u64, usize)> {
        self.device().synchronize()?;
        let found = self.device().attempt(|| self.module().program.variable(name))?;
        found.ok_or_else(|| {
            Error::Invalid(format!("the PTX has no `.const` or `.global` variable `{name}`"))
        })
    }
}
