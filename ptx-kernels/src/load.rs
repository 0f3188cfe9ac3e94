//! Compiling a kernel for a user's function.

use ptx_dsl::Kernel;
use ptx_runtime::{Device, Error, LoadedKernel};
use std::hash::{Hash, Hasher};

/// A function that captures nothing, so that its type says all about it.
#[derive(Clone)]
struct Stateless<F>(F);

impl<F> PartialEq for Stateless<F> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<F> Eq for Stateless<F> {}

impl<F> Hash for Stateless<F> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A function that captures nothing is known by its type, and so is compiled once for each `key`.
pub fn load_with<K, F, P>(
    device: &Device,
    key: K,
    function: &F,
    kernel: impl FnOnce(K, F) -> Kernel<P> + 'static,
) -> Result<LoadedKernel<P>, Error>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    F: Clone + Send + Sync + 'static,
    P: 'static,
{
    let function = function.clone();
    if size_of::<F>() > 0 {
        return device.load(kernel(key, function));
    }
    device.load_once((key, Stateless(function)), move |(key, function)| kernel(key, function.0))
}
