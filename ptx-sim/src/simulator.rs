//! The simulated device: its memory, and the calls that load and launch kernels.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ptx_dsl_ir::Target;
use rustc_hash::FxHashMap;

use crate::check::Prerequisite;
use crate::memory::GlobalMemory;
use crate::program::Kernel;
use crate::schedule::Grid;
use crate::{Class, Entry, Error, Failure, Module, Report, schedule};

/// What cooperative groups expect there: a size, and the barrier's counter.
const GRID_WORKSPACE_BYTES: u64 = 8;

/// How a [`Simulator`] behaves. Start from [`Options::default`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Decides the order of blocks and warps, and with it every result and error. The default, 0,
    /// runs them in index order.
    pub seed: u64,
    /// How many warp instructions a launch may execute without any block finishing. The default
    /// is 500 million.
    pub step_limit: u64,
    /// The most bytes that live allocations may add up to. The default is 8 GiB. The registers,
    /// local and shared memory of running blocks may take as much again, or 1 GiB if that is more.
    /// So may the checker's history, or 64 MiB.
    pub memory_limit: u64,
    /// Whether the checker runs; it does by default. Without it there is no bank report, and the
    /// only findings are those that stop a kernel.
    pub checks: bool,
    /// A bit for each class.
    allowed: u64,
}

impl Options {
    /// Leaves out the findings of a class, unless it [is fatal](Class::is_fatal).
    #[must_use]
    pub fn allow(self, class: Class) -> Self {
        Self { allowed: self.allowed | u64::from(!class.is_fatal()) << class as u32, ..self }
    }

    /// Whether the findings of a class are left out.
    pub fn allows(&self, class: Class) -> bool {
        self.allowed >> class as u32 & 1 == 1
    }
}

/// How far a launch has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The blocks that have finished.
    pub finished_blocks: u64,
    /// As [`Report::steps`].
    pub steps: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { seed: 0, step_limit: 500_000_000, memory_limit: 8 << 30, checks: true, allowed: 0 }
    }
}

/// The shape and arguments of one launch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// The size of the `.extern .shared` array.
    pub dynamic_shared_bytes: u32,
    /// The arguments, laid out as [`Entry::parameters`] says.
    pub parameters: &'a [u8],
    /// Blocks of a cluster in each dimension. By default, what the kernel requires, or one.
    pub cluster: Option<[u32; 3]>,
    /// If given, only these blocks run, with the rest of their clusters. They see the whole grid's
    /// shape, and nothing is known of what the others would have done.
    pub only_blocks: Option<&'a [[u32; 3]]>,
    /// Any number; 0 by default. It matters only for which launch a dependent one overlaps.
    pub stream: u64,
    /// Whether it may begin before the launch ahead of it in its stream has ended, as with
    /// programmatic dependent launch.
    pub is_dependent: bool,
    /// Whether all its blocks run at once and can synchronise, as with `cudaLaunchCooperativeKernel`.
    pub is_cooperative: bool,
}

impl<'a> Launch<'a> {
    /// Describes a launch.
    pub fn new(
        grid: [u32; 3],
        block: [u32; 3],
        dynamic_shared_bytes: u32,
        parameters: &'a [u8],
    ) -> Self {
        Self {
            grid,
            block,
            dynamic_shared_bytes,
            parameters,
            cluster: None,
            only_blocks: None,
            stream: 0,
            is_dependent: false,
            is_cooperative: false,
        }
    }

    pub(crate) fn cluster_shape(&self, kernel: &Kernel) -> [u32; 3] {
        self.cluster.or(kernel.directives.reqnctapercluster).unwrap_or([1; 3])
    }

    /// The indices of the clusters that hold [`Self::only_blocks`], ascending.
    pub(crate) fn chosen_clusters(&self, cluster: [u32; 3]) -> Option<Vec<u64>> {
        let index = |block: &[u32; 3]| {
            (0..3).rfold(0u64, |index, axis| {
                let [at, extent] = [block, &self.grid].map(|it| it[axis] / cluster[axis].max(1));
                index.wrapping_mul(extent.into()).wrapping_add(at.into())
            })
        };
        Some(Vec::from_iter(BTreeSet::from_iter(self.only_blocks?.iter().map(index))))
    }
}

/// A simulated GPU. Clones share its memory; calls from several threads take turns.
#[derive(Clone)]
pub struct Simulator {
    target: Target,
    options: Options,
    memory: Arc<Mutex<GlobalMemory>>,
    /// For each stream, the launches that a dependent one would overlap.
    unfinished: Arc<Mutex<FxHashMap<u64, Vec<Prerequisite>>>>,
}

impl Simulator {
    /// The multiprocessors that it has, as an H100 does. They bound how many blocks can wait for
    /// each other.
    pub const MULTIPROCESSORS: u32 = 132;

    /// A device with the features and limits of `target`, and no allocations.
    pub fn new(target: Target, options: Options) -> Self {
        let memory = Arc::new(Mutex::new(GlobalMemory::new(options.memory_limit)));
        Self { target, options, memory, unfinished: Arc::default() }
    }

    /// The GPU that it imitates.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The options that it was made with.
    pub fn options(&self) -> Options {
        self.options
    }

    /// Allocates zeroed global memory and returns its device address, a multiple of 256.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] past [`Options::memory_limit`].
    pub fn allocate(&self, bytes: u64) -> Result<u64, Error> {
        self.memory().allocate(bytes, 1)
    }

    /// Makes findings call the allocation at `address` by this name, and count elements of this size
    /// in it, unless the PTX has a name for it.
    pub fn name_allocation(&self, address: u64, name: &str, element_bytes: u32) {
        self.memory().names.insert(address, (name.to_owned(), element_bytes));
    }

    /// Frees an allocation. Its addresses are never used again.
    ///
    /// # Errors
    /// [`Error::InvalidFree`] unless a live allocation starts at `address`.
    pub fn free(&self, address: u64) -> Result<(), Error> {
        self.memory().free(address)
    }

    /// Fills `bytes` from device memory.
    ///
    /// # Errors
    /// [`Error::InvalidRange`] unless the range lies within one allocation.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.memory().read(address, bytes)
    }

    /// Copies `bytes` to device memory.
    ///
    /// # Errors
    /// [`Error::InvalidRange`] unless the range lies within one allocation.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        self.memory().write(address, bytes)
    }

    /// Parses, verifies and decodes PTX text, and allocates its global variables.
    ///
    /// # Errors
    /// [`Error::InvalidPtx`], or [`Error::OutOfMemory`] if the variables do not fit.
    pub fn load(&self, ptx: &str) -> Result<Module, Error> {
        Module::load(self, ptx, |names| Ok(0..names.len()))
    }

    /// [`load`](Self::load), but the module's one entry is the kernel that `name`
    /// [chooses](ptx_dsl_ir::choose_kernel). The others cost only their parsing, and need not fit the device.
    ///
    /// # Errors
    /// [`Error::KernelName`] as well.
    pub fn load_kernel(&self, ptx: &str, name: Option<&str>) -> Result<Module, Error> {
        Module::load(self, ptx, |names| {
            let index = ptx_dsl_ir::choose_kernel(names, name).map_err(Error::KernelName)?;
            Ok(index..index + 1)
        })
    }

    /// Runs a kernel to its end.
    ///
    /// # Errors
    /// A launch that a GPU would refuse, findings that are errors, or the step limit. The
    /// device stays usable, and memory holds what the kernel had written.
    pub fn launch(&self, entry: &Entry, launch: Launch<'_>) -> Result<Report, Failure> {
        self.launch_with_progress(entry, launch, &|_| ())
    }

    /// [`launch`](Self::launch), which calls `observe` now and then. That must not use the simulator.
    pub fn launch_with_progress(
        &self,
        entry: &Entry,
        launch: Launch<'_>,
        observe: &(dyn Fn(Progress) + Sync),
    ) -> Result<Report, Failure> {
        entry.check_launch(self, &launch)?;
        let memory = &mut *self.memory();
        let ahead = self.unfinished().remove(&launch.stream).filter(|_| launch.is_dependent);
        let mut overlapped = ahead.unwrap_or_default();
        let workspace = launch.is_cooperative.then(|| memory.allocate(GRID_WORKSPACE_BYTES, 1));
        let workspace = workspace.transpose()?;
        let mut grid =
            Grid::new(entry.kernel(), launch, self.target, self.options, memory.allocations());
        grid.workspace = workspace;
        let (outcome, history) = schedule::run(&grid, memory, &overlapped, observe);
        workspace.map_or(Ok(()), |address| memory.free(address))?;
        if self.target.has_clusters() {
            Prerequisite::push(&mut overlapped, entry.kernel(), &grid, history);
            self.unfinished().insert(launch.stream, overlapped);
        }
        outcome
    }

    /// Notes that all of a stream's launches have ended, so that the next overlaps none.
    pub fn synchronize(&self, stream: u64) {
        self.unfinished().remove(&stream);
    }

    fn unfinished(&self) -> MutexGuard<'_, FxHashMap<u64, Vec<Prerequisite>>> {
        self.unfinished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_same_device(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.memory, &other.memory)
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, GlobalMemory> {
        // Allocations are plain bytes, so no panic can leave them inconsistent.
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { target, options, .. } = self;
        f.debug_struct("Simulator").field("target", target).field("options", options).finish()
    }
}
