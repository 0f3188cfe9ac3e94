//! A kernel on a device, ready to launch.

use crate::argument::Encoder;
use crate::error::{Result, require};
use crate::module::Module;
use crate::queue::Queue;
use crate::{Arguments, Device, Error, Grid, JitWarning, Report, Resources, Stream, warning};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A kernel that [`Device::load`] has compiled. It is cheap to clone, and any thread may launch it.
///
/// `P` is the tuple of its parameter types, with `'static` for each lifetime:
/// `LoadedKernel<(f32, &'static [f32], &'static mut [f32])>`.
pub struct LoadedKernel<P> {
    device: Device,
    module: Arc<Module>,
    parameters: PhantomData<fn(P) -> P>,
}

impl<P> LoadedKernel<P> {
    pub(crate) fn new(device: Device, module: Arc<Module>) -> Self {
        Self { device, module, parameters: PhantomData }
    }

    pub(crate) fn module(&self) -> &Arc<Module> {
        &self.module
    }

    pub(crate) fn into_module(self) -> Arc<Module> {
        self.module
    }

    /// The name of its `.entry`.
    pub fn name(&self) -> &str {
        &self.module.compiled.entry
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The text that was loaded, with source locations.
    pub fn ptx(&self) -> &str {
        &self.module.compiled.ptx
    }

    /// The blocks in a cluster along x, y and z.
    pub fn cluster(&self) -> [u32; 3] {
        self.module.compiled.cluster
    }

    /// The threads in a block along x, y and z.
    pub fn block(&self) -> [u32; 3] {
        self.module.compiled.block
    }

    /// Its registers, local and shared memory, and how many blocks fit a multiprocessor.
    pub fn resources(&self) -> Resources {
        self.module.program.resources()
    }

    /// The most blocks that run at once, which is the largest grid for `launch::sync_grid`.
    pub fn resident_blocks(&self) -> usize {
        self.resources().blocks_per_sm as usize * self.device.sm_count()
    }

    /// Where the driver's JIT serialised `wgmma`, ignored `setmaxnreg` or spilled registers. Loading
    /// prints these too. The simulator has no JIT, and so gives none.
    pub fn warnings(&self) -> Vec<JitWarning> {
        warning::read(self.name(), self.jit_log())
    }

    /// What the driver's JIT said. It is empty on the simulator, and when the driver had the code
    /// cached and there can be no [warning](Self::warnings).
    pub fn jit_log(&self) -> &str {
        self.module.program.jit_log()
    }

    /// What the simulator said of this kernel's last launch, failed or not: its findings, warnings
    /// included, and its costs. `None` on a GPU, and before the first launch.
    pub fn report(&self) -> Option<Report> {
        self.module.program.report()
    }

    /// Puts a launch on the default stream, without waiting for it.
    ///
    /// `arguments` is a tuple with one [`Argument`](crate::Argument) for each parameter. `K` is
    /// inferred.
    ///
    /// # Errors
    /// A grid or an argument that does not fit. What goes wrong while the kernel runs comes from
    /// the next synchronising call instead.
    pub fn launch<K>(&self, grid: Grid, arguments: impl Arguments<P, K>) -> Result<()> {
        self.encode_and_submit(self.device.default_queue(), grid, arguments)
    }

    /// [`launch`](Self::launch) on the given stream.
    pub fn launch_on<K>(
        &self,
        stream: &Stream,
        grid: Grid,
        arguments: impl Arguments<P, K>,
    ) -> Result<()> {
        let queue = stream.queue_on(&self.device).map_err(|error| self.in_context(error))?;
        self.encode_and_submit(queue, grid, arguments)
    }

    fn encode_and_submit<K>(
        &self,
        queue: &Arc<Queue>,
        grid: Grid,
        arguments: impl Arguments<P, K>,
    ) -> Result<()> {
        let mut encoder =
            Encoder::new(&self.device, queue.handle, &self.module.compiled.parameters);
        let grid = arguments
            .encode_all(&mut encoder)
            .and_then(|()| grid.resolve(&self.module.compiled, self.device.properties()));
        let grid = grid.map_err(|error| self.in_context(error))?;
        if let Some(grid) = grid.filter(|grid| grid.is_cooperative) {
            self.check_is_resident(grid.blocks).map_err(|error| self.in_context(error))?;
        }
        // SAFETY: `Arguments<P>` encoded what the ABI gives `P`.
        unsafe {
            self.device.launch(queue, &self.module, grid, &encoder.parameters, &mut encoder.touches)
        }
    }

    /// Not for a foreign kernel, whose grid is sized for a real card even on the simulator.
    fn check_is_resident(&self, blocks: [u32; 3]) -> Result<()> {
        let (count, most) = (blocks.map(u64::from).iter().product::<u64>(), self.resident_blocks());
        require!(
            count <= most as u64,
            "its {count} blocks wait for each other, but only {most} run at once; launch at most \
             `resident_blocks()`, and give each more work"
        );
        Ok(())
    }

    #[cold]
    pub(crate) fn in_context(&self, error: Error) -> Error {
        error.about(format_args!("cannot launch kernel `{}`", self.name()))
    }
}

impl<P> Clone for LoadedKernel<P> {
    fn clone(&self) -> Self {
        Self::new(self.device.clone(), Arc::clone(&self.module))
    }
}

impl<P> fmt::Debug for LoadedKernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LoadedKernel(`{}` on {})", self.name(), self.device.name())
    }
}
