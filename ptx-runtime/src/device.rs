//! A GPU or a simulator, and the state that its streams share.

use crate::backend::{self, Backend, Properties, StreamHandle};
use crate::cache::Cache;
use crate::error::{Result, require};
use crate::memory::{Allocation, Unfreed};
use crate::module::{self, Module};
use crate::queue::{Frontier, Owner, Queue};
use crate::{Buffer, Error, LoadedKernel, SimulatorOptions, Stream, environment, lock, warning};
use bytemuck::Pod;
use ptx_dsl::Kernel;
use ptx_dsl::abi::Compiled;
use ptx_dsl_ir::{Parameter, Target};
use rayon::prelude::*;
use std::ffi::{OsStr, c_void};
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, Weak};

/// A GPU, or the simulator. Clones are the same device, and any thread may use them.
///
/// Calls that take no [`Stream`] use the device's default stream.
#[derive(Clone)]
pub struct Device(Arc<State>);

struct State {
    properties: Properties,
    default_queue: Arc<Queue>,
    /// All but the default queue.
    queues: Mutex<Vec<Weak<Queue>>>,
    /// Holding these keeps a dropped kernel loaded, and its failures heard, until it has run.
    modules: Mutex<Vec<Arc<Module>>>,
    cache: Cache,
    /// Memory that was dropped while a capture kept its stream from freeing it.
    unfreed: Mutex<Vec<Unfreed>>,
    /// What every call returns once the context is lost.
    lost: OnceLock<Error>,
}

impl State {
    fn free_what_waited(&self) {
        lock(&self.unfreed).retain(|memory| memory.free(&self.default_queue).is_err());
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.free_what_waited();
    }
}

impl Device {
    /// The GPU with this number, in the primary context that other CUDA libraries use too.
    ///
    /// # Errors
    /// [`Error::NoGpu`] if the machine has no NVIDIA driver or no GPU.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Self::of_gpu(backend::cuda::open(ordinal)?)
    }

    pub(crate) fn of_gpu((backend, properties): (backend::cuda::Cuda, Properties)) -> Result<Self> {
        let backend: Arc<dyn Backend> = Arc::new(backend);
        Ok(Self::new(properties, Queue::create(&backend)?))
    }

    /// A simulated GPU of the given target, which runs kernels on the CPU.
    pub fn simulator(target: Target) -> Self {
        Self::simulator_with(target, SimulatorOptions::default())
    }

    /// [`simulator`](Self::simulator) with another seed, other limits or allowed classes.
    pub fn simulator_with(target: Target, options: SimulatorOptions) -> Self {
        let (backend, properties) = backend::simulator::open(target, options);
        let backend: Arc<dyn Backend> = Arc::new(backend);
        Self::new(
            properties,
            Queue::new(&backend, backend::simulator::DEFAULT_STREAM, Owner::Runtime),
        )
    }

    /// GPU 0 or an sm_90a simulator, as the environment variable `PTX_DEVICE` says: `cuda` or `sim`.
    ///
    /// If that is unset, the simulator is taken only when there is no driver or no GPU. Any other
    /// trouble with the GPU is an error.
    ///
    /// The simulator takes its [options](SimulatorOptions) from `PTX_SIM_SEED`,
    /// `PTX_SIM_STEP_LIMIT` and `PTX_SIM_ALLOW`, a list of [classes](crate::Class) with commas
    /// between them.
    pub fn cuda_or_simulator() -> Result<Self> {
        Self::choose(&std::env::var_os("PTX_DEVICE").unwrap_or_default(), || Self::cuda(0))
    }

    fn choose(choice: &OsStr, cuda: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let options = environment::simulator_options(|name| std::env::var_os(name))?;
        let simulator = || Ok(Self::simulator_with(Target::Sm90a, options));
        match choice.to_str() {
            Some("cuda") => cuda(),
            Some("sim") => simulator(),
            Some("") => match cuda() {
                Err(Error::NoGpu(_)) => simulator(),
                result => result,
            },
            _ => Err(Error::Invalid(format!(
                "PTX_DEVICE is {choice:?}; set it to `cuda` or `sim`, or leave it unset"
            ))),
        }
    }

    fn new(properties: Properties, default_queue: Arc<Queue>) -> Self {
        Self(Arc::new(State {
            properties,
            default_queue,
            queues: Mutex::default(),
            modules: Mutex::default(),
            cache: Cache::default(),
            unfreed: Mutex::default(),
            lost: OnceLock::new(),
        }))
    }

    /// The card's name, or `simulator` with its target.
    pub fn name(&self) -> &str {
        &self.0.properties.name
    }

    /// What kernels are compiled for when they are loaded here.
    pub fn target(&self) -> Target {
        self.0.properties.target
    }

    /// The number of streaming multiprocessors, for sizing a persistent grid.
    pub fn sm_count(&self) -> usize {
        self.0.properties.multiprocessors
    }

    /// Whether kernels run on the CPU.
    pub fn is_simulator(&self) -> bool {
        self.0.properties.context.is_none()
    }

    /// A new buffer with a copy of `data`.
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let mut buffer = Buffer::uninitialized(self, data.len())?;
        buffer.copy_from_host(data)?;
        Ok(buffer)
    }

    /// A new buffer of `len` zeroed elements.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = Buffer::uninitialized(self, len)?;
        buffer.zero()?;
        Ok(buffer)
    }

    /// A new buffer of `len` elements that hold anything, for work that writes before it reads.
    /// Unlike [`zeros`](Self::zeros), it gives the device nothing to do.
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::uninitialized(self, len)
    }

    /// A buffer over device memory that someone else owns. Dropping it frees nothing.
    ///
    /// # Safety
    /// `address` must point to `len` elements on this device, which stay allocated until all work
    /// that uses the buffer, or a tensor map of it, has finished. The runtime orders only work that
    /// goes through this buffer: order every other use of the memory yourself.
    pub unsafe fn buffer_from_raw<T: Pod>(&self, address: u64, len: usize) -> Result<Buffer<T>> {
        Buffer::<T>::check_foreign(address, len)?;
        Ok(Buffer::whole(Allocation::foreign(self, address), len))
    }

    /// Compiles a kernel for this device's target and loads it. Keep the result: each call compiles.
    pub fn load<P>(&self, kernel: Kernel<P>) -> Result<LoadedKernel<P>> {
        self.load_for(self.target(), kernel)
    }

    /// [`load`](Self::load) for an older target, such as to try sm_80 code on a newer card.
    ///
    /// # Errors
    /// Also if this device cannot run that target's code.
    pub fn load_for<P>(&self, target: Target, kernel: Kernel<P>) -> Result<LoadedKernel<P>> {
        require!(self.target().includes(target), "{} cannot run code for {target}", self.name());
        let compiled = kernel.compile(target)?;
        crate::save::if_asked(&kernel, target)?;
        Ok(LoadedKernel::new(self.clone(), self.install(compiled, Vec::new())?))
    }

    /// Gives PTX to the backend.
    pub(crate) fn install(
        &self,
        compiled: Compiled,
        declared: Vec<Parameter>,
    ) -> Result<Arc<Module>> {
        module::check_fit(&compiled, self.properties())?;
        self.release_unused();
        let warns = environment::wants_jit_warnings()?;
        let program = self.attempt(|| self.backend().load(&compiled, warns))?;
        if warns {
            warning::print_new(&warning::read(&compiled.entry, program.jit_log()));
        }
        let module = Arc::new(Module::new(compiled, declared, program));
        lock(&self.0.modules).push(Arc::clone(&module));
        Ok(module)
    }

    /// [`load`](Self::load)s `make(key)` the first time that this device sees this function with this
    /// key, and keeps it for as long as the device lives. `make` cannot capture anything.
    pub fn load_once<K, P, F>(&self, key: K, make: F) -> Result<LoadedKernel<P>>
    where
        K: Clone + Eq + Hash + Send + 'static,
        F: FnOnce(K) -> Kernel<P> + 'static,
    {
        const { assert!(size_of::<F>() == 0, "put what the kernel depends on in the key") };
        let slot = self.0.cache.slot::<F, K>(&key);
        // Others who want this kernel wait for it, and those who want another do not.
        let mut slot = lock(&slot);
        let module = match &*slot {
            Some(module) => module,
            None => slot.insert(self.load(make(key))?.into_module()),
        };
        Ok(LoadedKernel::new(self.clone(), Arc::clone(module)))
    }

    /// [`load_once`](Self::load_once) for each key, compiling in parallel. Called at start-up, it keeps
    /// later calls with the same function from waiting for the compiler.
    pub fn load_all<K, P, F>(
        &self,
        keys: impl IntoIterator<Item = K>,
        make: F,
    ) -> Result<Vec<LoadedKernel<P>>>
    where
        K: Clone + Eq + Hash + Send + 'static,
        F: Fn(K) -> Kernel<P> + Copy + Sync + 'static,
    {
        Vec::from_iter(keys).into_par_iter().map(|key| self.load_once(key, make)).collect()
    }

    /// The stream of the calls that take none. It is not CUDA's legacy stream.
    pub fn default_stream(&self) -> Stream {
        Stream::new(self.clone(), Arc::clone(self.default_queue()))
    }

    /// A stream whose work may overlap that of the others.
    pub fn new_stream(&self) -> Result<Stream> {
        let queue = self.attempt(|| Queue::create(self.backend()))?;
        let mut queues = lock(&self.0.queues);
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        Ok(Stream::new(self.clone(), queue))
    }

    /// A stream over a `CUstream` that someone else owns. Dropping it destroys nothing.
    ///
    /// # Safety
    /// `handle` must be a stream of this GPU's primary context, or null for the legacy stream, and
    /// must outlive this device and everything made from it. For the per-thread stream pass null,
    /// since CUDA orders the legacy stream against that of every thread.
    pub unsafe fn stream_from_raw(&self, handle: *mut c_void) -> Stream {
        self.adopt_stream(StreamHandle(handle.expose_provenance()), || Box::new(()))
    }

    /// `keep` gives what keeps the stream alive, in case it is new to this device.
    pub(crate) fn adopt_stream(
        &self,
        handle: StreamHandle,
        keep: impl FnOnce() -> Box<dyn Send + Sync>,
    ) -> Stream {
        if handle == self.default_queue().handle {
            return self.default_stream();
        }
        let mut queues = lock(&self.0.queues);
        queues.retain(|queue| queue.strong_count() > 0);
        let known = queues.iter().filter_map(Weak::upgrade).find(|queue| queue.handle == handle);
        let queue = known.unwrap_or_else(|| {
            let queue = Queue::new(self.backend(), handle, Owner::Application { _kept: keep() });
            queues.push(Arc::downgrade(&queue));
            queue
        });
        Stream::new(self.clone(), queue)
    }

    /// Waits for the work on all of this device's streams.
    ///
    /// # Errors
    /// A kernel's failure. One on another stream than the default is returned here once, and is
    /// still returned by that stream's [`Stream::synchronize`].
    pub fn synchronize(&self) -> Result<()> {
        let others: Vec<_> = lock(&self.0.queues).iter().filter_map(Weak::upgrade).collect();
        // What the application is capturing does not run, and a wait would spoil the capture.
        let wait = |queue: &Arc<Queue>| {
            if queue.is_capturing()? { Ok(()) } else { queue.wait().map(drop) }
        };
        self.attempt(|| others.iter().try_for_each(wait))?;
        self.synchronize_queue(self.default_queue())?;
        others.iter().find_map(|queue| queue.echo_failure()).map_or(Ok(()), Err)
    }

    /// Waits for one queue, and returns its failure or that of work which it waited for.
    pub(crate) fn synchronize_queue(&self, queue: &Arc<Queue>) -> Result<()> {
        self.report_failure(&self.attempt(|| queue.wait())?)
    }

    /// The same for work that the host has waited for.
    pub(crate) fn report_failure(&self, finished: &Frontier) -> Result<()> {
        let queue = finished.own();
        finished.mark_finished();
        self.attempt(|| lock(&self.0.modules).iter().try_for_each(|module| module.settle(queue)))?;
        let failure = queue
            .take_failure()
            .or_else(|| finished.queues().find_map(|other| other.echo_failure()));
        queue.forget_finished_upstream();
        self.release_unused();
        failure.map_or(Ok(()), Err)
    }

    fn release_unused(&self) {
        let is_unused =
            |module: &mut Arc<Module>| Arc::strong_count(module) == 1 && module.is_idle();
        // Unloading can block, so it happens after the lock is released.
        let unused: Vec<_> = lock(&self.0.modules).extract_if(.., is_unused).collect();
        drop(unused);
        self.0.free_what_waited();
    }

    pub(crate) fn free_later(&self, memory: Unfreed) {
        lock(&self.0.unfreed).push(memory);
    }

    /// Runs calls to the backend, any of which can be the first to hear that the context is lost.
    #[inline]
    pub(crate) fn attempt<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(lost) = self.0.lost.get() {
            return Err(lost.clone());
        }
        calls().map_err(|error| self.explain(error))
    }

    /// A trap reaches the host as a bare fault. The reason is in the module's failure record.
    #[cold]
    fn explain(&self, error: Error) -> Error {
        if !error.is_context_lost() {
            return error;
        }
        let explained = || {
            let modules = lock(&self.0.modules);
            let trapped = modules.iter().find_map(|module| module.trapped_check());
            let findings = modules.iter().flat_map(|module| module.program.findings());
            trapped.unwrap_or(error).with_findings(findings.collect())
        };
        self.0.lost.get_or_init(explained).clone()
    }

    #[inline]
    pub(crate) fn properties(&self) -> &Properties {
        &self.0.properties
    }

    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.default_queue.backend
    }

    pub(crate) fn default_queue(&self) -> &Arc<Queue> {
        &self.0.default_queue
    }

    /// Refuses something that was made by another device.
    #[inline]
    pub(crate) fn check_owns(&self, owner: &Self, what: &str) -> Result<()> {
        require!(
            self == owner,
            "the {what} belongs to another `Device` ({}); make it with this one ({}) or a clone",
            owner.name(),
            self.name()
        );
        Ok(())
    }
}

/// A device equals its clones only: two calls of [`Device::cuda`] make two devices.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_simulator_stands_in_only_for_a_missing_gpu() {
        let missing = || Err(Error::NoGpu("found no NVIDIA GPU".into()));
        let broken = || Err(Error::Invalid("broken".into()));
        assert!(Device::choose("".as_ref(), missing).unwrap().is_simulator());
        assert!(Device::choose("sim".as_ref(), broken).unwrap().is_simulator());
        assert!(matches!(Device::choose("".as_ref(), broken), Err(Error::Invalid(_))));
        assert!(matches!(Device::choose("cuda".as_ref(), missing), Err(Error::NoGpu(_))));
    }

    #[test]
    fn an_unknown_choice_is_refused() {
        let error = Device::choose("gpu".as_ref(), || Device::cuda(0)).unwrap_err();
        assert!(error.to_string().starts_with("PTX_DEVICE is \"gpu\""), "{error}");
    }
}
