//! Kernels in CUDA C++ and Triton, compiled by their own compilers.
//!
//! Each must give the host's results on the simulator with no finding but those that its test names.
//! Where `Device::cuda_or_simulator` gives a GPU, that must give the simulator's results too.

mod compilers;
mod harness;

mod cub;
mod cutlass;
mod language;
mod libraries;
mod mistakes;
mod triton;

/// Declares tests that need the compilers of `requirements.txt`.
macro_rules! tests {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        #[ignore = "needs nvcc and Triton"]
        fn $name() $body
    )*};
}
use tests;
