//! The kernels. Each is `NAME.rs` and `NAME.cu`, and its name in the two lists below.
//!
//! Both sides use the same algorithm and launch shape, written the plain way. Neither is tuned for
//! its compiler: when a row is slow, the optimiser is what changes.

mod bitonic;
mod black_scholes;
mod convolution;
mod dequantise;
mod elementwise;
mod gather;
mod histogram;
mod kmeans;
mod mandelbrot;
mod matmul;
mod nbody;
mod pooling;
mod reduction;
mod scan;
mod sgemm;
mod spmv;
mod transpose;

use super::Case;

macro_rules! cases {
    ($($name:ident)*) => {
        pub(super) const CASES: &[Case] = &[$(Case {
            name: stringify!($name),
            cuda: include_str!(concat!(stringify!($name), ".cu")),
            sizes: $name::SIZES,
            ptx: |target| $name::$name().ptx(target),
            run: $name::run,
        }),*];
    };
}

cases! {
    elementwise gather histogram reduction scan transpose sgemm matmul convolution
    nbody mandelbrot spmv bitonic black_scholes kmeans pooling dequantise
}
