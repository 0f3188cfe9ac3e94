//! A kernel, ready to be compiled for a target.

use crate::abi::Compiled;
use crate::stage::builder::{Builder, with};
use crate::stage::frames::{Frames, Position, Source};
use crate::{BuildError, Target, export, lower};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// What calling a `#[kernel]` function gives. `P` is the tuple of its parameter types as written,
/// with `'static` for each lifetime: `(f32, &'static [f32], &'static mut [f32])`.
#[must_use = "a kernel runs only once a device has loaded and launched it"]
pub struct Kernel<P> {
    name: &'static str,
    source: Source,
    position: Position,
    options: Options,
    body: Arc<dyn Fn() + Send + Sync>,
    parameters: PhantomData<fn(P)>,
}

/// Makes the value that a `#[kernel]` function returns.
#[track_caller]
pub fn kernel<P>(
    name: &'static str,
    source: Source,
    options: Options,
    body: impl Fn() + Send + Sync + 'static,
) -> Kernel<P> {
    let position = std::panic::Location::caller();
    Kernel { name, source, position, options, body: Arc::new(body), parameters: PhantomData }
}

impl<P> Kernel<P> {
    /// The function's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The PTX, without source locations, so that a snapshot survives edits elsewhere in the file.
    /// It is the same on every machine.
    ///
    /// # Errors
    /// If the kernel uses something that the target lacks, or that cannot be staged.
    pub fn ptx(&self, target: Target) -> Result<String, BuildError> {
        Ok(self.build(target, false)?.ptx)
    }

    /// The PTX with source locations, and what a launch must know.
    ///
    /// # Errors
    /// As for [`ptx`](Self::ptx).
    pub fn compile(&self, target: Target) -> Result<Compiled, BuildError> {
        self.build(target, true)
    }

    /// The text of a `.ptx` file for a host in another language. Its first lines start with `//|`,
    /// and after that hold what a launch must know as JSON, in the format that `docs/export.md`
    /// defines. The rest is the PTX of [`compile`](Self::compile).
    ///
    /// # Errors
    /// As for [`ptx`](Self::ptx).
    pub fn export(&self, target: Target) -> Result<String, BuildError> {
        Ok(export::text(&self.compile(target)?))
    }

    fn build(&self, target: Target, locations: bool) -> Result<Compiled, BuildError> {
        let frames = Frames::new(self.source, self.position);
        if let Err(message) = self.options.validate(target) {
            return Err(BuildError { kernel: self.name, location: frames.location(), message });
        }
        let builder = Builder::new(self.name, target, self.options, frames).run(|| {
            (self.body)();
            with(|builder| {
                builder.function.exit(builder.block);
                builder.verify_cells();
                builder.verify_roles();
                builder.settle_loans();
                builder.verify_duties();
                builder.waits_for_prerequisite |=
                    builder.function.drop_read_only_loads_if_dependent();
            });
        })?;
        let options = lower::Options {
            entry: self.name.into(),
            target,
            max_registers: builder.options.max_registers.map(|count| count as u32),
            cluster: self.options.cluster_shape(),
            blocks_per_sm: self.options.blocks_per_sm.map(|count| count as u32),
            passes: Default::default(),
        };
        let output = lower::compile(builder.function, &options);
        if let Some(location) = output.moved_in_flight {
            let message = lower::MOVED_IN_FLIGHT.into();
            return Err(BuildError { kernel: self.name, location, message });
        }
        Ok(Compiled {
            entry: output.module.kernels().next().expect("there is one").name.clone(),
            ptx: output.module.print(locations),
            target,
            version: output.module.printed_version(locations),
            block: self.options.block_shape(),
            cluster: options.cluster,
            launch_states_cluster: false,
            is_cooperative: builder.is_cooperative,
            waits_for_prerequisite: builder.waits_for_prerequisite,
            static_shared_bytes: output.static_shared_bytes,
            dynamic_shared_bytes: output.dynamic_shared_bytes,
            parameters: builder.parameters,
            checks: output.checks,
            failure_traps: output.failure_traps,
        })
    }
}

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        Self { body: Arc::clone(&self.body), ..*self }
    }
}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name).field("options", &self.options).finish()
    }
}

/// The value of the option `block` or `cluster`.
#[diagnostic::on_unimplemented(
    message = "the shape of a block or a cluster is a `usize`, or a tuple of two or three"
)]
pub trait BlockShape {
    /// The extents along x, y and z.
    fn extents(self) -> [usize; 3];
}

impl BlockShape for usize {
    fn extents(self) -> [usize; 3] {
        [self, 1, 1]
    }
}

impl BlockShape for (usize, usize) {
    fn extents(self) -> [usize; 3] {
        [self.0, self.1, 1]
    }
}

impl BlockShape for (usize, usize, usize) {
    fn extents(self) -> [usize; 3] {
        self.into()
    }
}

/// The options of `#[kernel]`, each set by the method of its name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    block: [usize; 3],
    cluster: Option<[usize; 3]>,
    max_registers: Option<usize>,
    blocks_per_sm: Option<usize>,
    watchdog_ms: Option<u64>,
    contract: bool,
}

#[allow(missing_docs)]
impl Options {
    pub fn block(self, shape: impl BlockShape) -> Self {
        Self { block: shape.extents(), ..self }
    }

    pub fn cluster(self, shape: impl BlockShape) -> Self {
        Self { cluster: Some(shape.extents()), ..self }
    }

    pub fn max_registers(self, count: usize) -> Self {
        Self { max_registers: Some(count), ..self }
    }

    pub fn blocks_per_sm(self, count: usize) -> Self {
        Self { blocks_per_sm: Some(count), ..self }
    }

    pub fn watchdog_ms(self, limit: u64) -> Self {
        Self { watchdog_ms: Some(limit), ..self }
    }

    pub fn contract(self, contract: bool) -> Self {
        Self { contract, ..self }
    }

    pub(crate) fn block_shape(&self) -> [u32; 3] {
        self.block.map(|extent| extent as u32)
    }

    /// What each thread gets in a kernel with `setmaxnreg`. Registers come in eights.
    pub(crate) fn registers_at_launch(&self, target: Target) -> usize {
        let limits = target.limits();
        let threads = self.block.iter().product::<usize>() * self.blocks_per_sm.unwrap_or(1);
        let wanted = self.max_registers.unwrap_or(limits.registers_per_thread as usize);
        wanted.min(limits.registers_per_block as usize / threads) / 8 * 8
    }

    pub(crate) fn cluster_shape(&self) -> [u32; 3] {
        self.cluster.map_or([1; 3], |shape| shape.map(|extent| extent as u32))
    }

    pub(crate) fn watchdog(&self) -> u64 {
        self.watchdog_ms.unwrap_or(10_000)
    }

    pub(crate) fn contracts(&self) -> bool {
        self.contract
    }

    fn validate(&self, target: Target) -> Result<(), String> {
        let (limits, block) = (target.limits(), self.block);
        let within =
            |value: usize, least: usize, most: u32| (least..=most as usize).contains(&value);
        if !block.iter().zip(limits.block).all(|(&extent, most)| within(extent, 1, most))
            || !within(block.iter().product(), 1, limits.threads_per_block)
        {
            let (threads, most) = (limits.threads_per_block, limits.block);
            return Err(format!(
                "a block has 1 to {threads} threads and at most {most:?} along x, y and z, not {block:?}"
            ));
        }
        let blocks =
            |shape: &[usize; 3]| shape.iter().fold(1usize, |all, &it| all.saturating_mul(it));
        if let Some(shape) =
            self.cluster.filter(|it| !within(blocks(it), 1, limits.blocks_per_cluster))
        {
            return Err(match limits.blocks_per_cluster {
                1 => format!(
                    "a cluster of {shape:?} blocks needs sm_90, not {target}; exchange data between blocks through global memory"
                ),
                most => format!("a cluster has 1 to {most} blocks, not {shape:?}"),
            });
        }
        if let Some(count) =
            self.max_registers.filter(|&count| !within(count, 24, limits.registers_per_thread))
        {
            return Err(format!(
                "`max_registers` must be in 24..={}, not {count}",
                limits.registers_per_thread
            ));
        }
        let most = limits
            .blocks_per_sm
            .min(limits.threads_per_sm / block.iter().product::<usize>() as u32);
        match self.blocks_per_sm.filter(|&count| !within(count, 1, most)) {
            Some(count) => {
                Err(format!("an SM of {target} holds 1 to {most} of these blocks, not {count}"))
            }
            None => Ok(()),
        }
    }
}
