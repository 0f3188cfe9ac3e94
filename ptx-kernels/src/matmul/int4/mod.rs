//! 4-bit weights times a few rows of 16-bit activations, which is bound by reading the weights.

mod activation;
mod config;
mod factors;
mod group;
mod kernel;
#[cfg(test)]
mod tests;

pub use activation::Int4Activation;

use crate::check::{self, require};
use config::{Config, GROUP, PER_WORD, Sizes};
use kernel::multiply_int4;
use ptx_dsl::{LoadMap, View, ViewMut};
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Pod, Stream, Strided};
use rayon::prelude::*;
use std::collections::HashMap;

/// The kernel counts in 32 bits.
const LONGEST_SIDE: usize = 1 << 30;

/// A matrix of `[N, K]` weights, each of which is `(code - zero) * scale`. K is a multiple of 128.
#[derive(Clone, Debug)]
pub struct Int4Weights<'a, T: Pod> {
    /// `[N, K / 8]`: eight codes in each word, the first in its lowest bits. Rows start on 16 bytes.
    pub codes: Strided<u32, 2, Shared<'a>>,
    /// `[N, K / 128]`, with any strides.
    pub scales: Strided<T, 2, Shared<'a>>,
    /// The same for the zeros. Without them, all are 8.
    pub zeros: Option<Strided<u8, 2, Shared<'a>>>,
}

type Parameters<T> = (
    Sizes,
    Option<&'static LoadMap<T, 2>>,
    Option<&'static LoadMap<u32, 2>>,
    View<'static, T, 2, 16>,
    View<'static, u32, 2, 16>,
    View<'static, T, 2>,
    Option<View<'static, u8, 2>>,
    ViewMut<'static, T, 2>,
);

/// The plan of [`int4_matmul`], for every size.
#[derive(Clone, Debug)]
pub struct Int4Matmul<T: Int4Activation> {
    device: Device,
    /// A plain call has none, and loads the one that it needs.
    kernels: HashMap<Config, LoadedKernel<Parameters<T>>>,
}

impl<T: Int4Activation> Int4Matmul<T> {
    /// Compiles its kernels, unless the device has them already.
    pub fn new(device: &Device) -> Result<Self, Error> {
        let load = |config| Ok((config, Self::load(device, config)?));
        let kernels = Config::all(device.target()).into_par_iter().map(load);
        Ok(Self { device: device.clone(), kernels: kernels.collect::<Result<_, Error>>()? })
    }

    fn load(device: &Device, config: Config) -> Result<LoadedKernel<Parameters<T>>, Error> {
        device.load_once(config, multiply_int4::<T>)
    }

    /// Puts the product on a stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`int4_matmul`].
    pub fn run(
        &self,
        stream: &Stream,
        x: Strided<T, 2, Shared<'_>>,
        Int4Weights { codes, scales, zeros }: Int4Weights<'_, T>,
        y: Strided<T, 2, Exclusive<'_>>,
    ) -> Result<(), Error> {
        let ([tokens, depth], [outputs, _]) = (x.shape(), codes.shape());
        let shape = [tokens, outputs, depth];
        require(depth.is_multiple_of(GROUP), || {
            format!("the rows of `x` have {depth} elements, which is not whole groups of {GROUP}")
        })?;
        let per_group = [outputs, depth / GROUP];
        for (name, given, needed) in [
            ("codes", codes.shape(), [outputs, depth / PER_WORD]),
            ("scales", scales.shape(), per_group),
            ("zeros", zeros.as_ref().map_or(per_group, Strided::shape), per_group),
            ("y", y.shape(), [tokens, outputs]),
        ] {
            check::shape(name, given, needed)?;
        }
        check::aligned_rows("x", &x)?;
        check::aligned_rows("codes", &codes)?;
        require(shape.iter().all(|&side| side <= LONGEST_SIDE), || {
            format!("a product of {shape:?} is too large: its sides go up to 2^30")
        })?;
        if tokens == 0 || outputs == 0 {
            return Ok(());
        }

        let (device, sms) = (&self.device, self.device.sm_count());
        let config = Config::choose(device.target(), sms, shape);
        let kernel = self.kernels.get(&config).cloned();
        let kernel = kernel.map_or_else(|| Self::load(device, config), Ok)?;
        let (sizes, blocks) = config.launch(sms, shape);
        let is_mapped = config.uses_tma && depth > 0;
        let x_map = is_mapped.then(|| x.load_map(config.activations())).transpose()?;
        let code_map = is_mapped.then(|| codes.load_map(config.band())).transpose()?;
        let (x_map, code_map) = (x_map.as_ref(), code_map.as_ref());
        let arguments = (sizes, x_map, code_map, x, codes, scales, zeros, y);
        kernel.launch_on(stream, Grid::blocks(blocks), arguments)
    }
}

/// Sets `y`, of shape `[M, N]`, to `x` times the transpose of the weights. The rows of `x` start on 16
/// bytes. It is for decoding: the weights are read once for every 32 rows of `x` on Hopper, and
/// for every 16 elsewhere.
///
/// # Errors
/// Shapes that do not match, sides beyond 2³⁰, and rows of `x` or of the codes that are not aligned.
pub fn int4_matmul<T: Int4Activation>(
    x: Strided<T, 2, Shared<'_>>,
    weights: Int4Weights<'_, T>,
    y: Strided<T, 2, Exclusive<'_>>,
) -> Result<(), Error> {
    let plan = Int4Matmul { device: x.device().clone(), kernels: HashMap::new() };
    plan.run(&x.device().default_stream(), x, weights, y)
}
