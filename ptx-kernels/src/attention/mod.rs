//! Scaled dot-product attention.

mod config;
mod hopper;
mod no_keys;
mod operands;
mod paged;
mod portable;
mod softmax;
#[cfg(test)]
mod tests;
mod work;

pub use operands::AttentionElement;
pub use paged::{PagedAttention, PagedCache, paged_attention};

use config::{Config, Sizes};
use hopper::attention_wgmma;
use no_keys::attend_nothing;
use operands::{Input, Output, check_counts, check_groups, check_head, check_operand, log2_scale};
use portable::attention_mma;
use ptx_dsl::{LoadMap, StoreMap, View, ViewMut};
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Stream};
use std::collections::HashMap;
use work::Problem;

/// What [`attention`] computes. The default is that every query sees every key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AttentionOptions {
    /// The last query sees all keys, and each earlier one sees one fewer.
    pub causal: bool,
    /// The positive factor of the scores. `None` is one over the root of the head's size.
    pub scale: Option<f32>,
}

/// Writes `softmax(q kᵀ scale) v` for each head. All four are `[batch, head, position, feature]`.
///
/// `k` and `v` may have fewer heads than `q`: consecutive query heads then share one. `log_sum_exp`
/// is `[batch, head, position]`, and gets `ln(sum(exp(score)))` of each query's scaled scores. A
/// query that sees no key gets zeros, and negative infinity.
///
/// # Errors
/// Shapes that do not match, heads of other than 64 or 128 features, features that are not
/// contiguous from a multiple of 16 bytes, or a scale that is not positive.
pub fn attention<T: AttentionElement>(
    options: AttentionOptions,
    q: Input<'_, T, 4>,
    k: Input<'_, T, 4>,
    v: Input<'_, T, 4>,
    out: Output<'_, T, 4>,
    log_sum_exp: Option<Output<'_, f32, 3>>,
) -> Result<(), Error> {
    let head = q.shape()[3];
    check_head(head)?;
    let plan =
        Attention { device: q.device().clone(), head, kernels: HashMap::new(), no_keys: None };
    plan.run(&q.device().default_stream(), options, q, k, v, out, log_sum_exp)
}

/// The plan of [`attention`], for one size of head and all other sizes.
#[derive(Clone, Debug)]
pub struct Attention<T: AttentionElement> {
    device: Device,
    head: usize,
    /// A plain call has none, and loads the one that it needs.
    kernels: HashMap<Config, Loaded<T>>,
    no_keys: Option<NoKeys<T>>,
}

type NoKeys<T> = LoadedKernel<(ViewMut<'static, T, 4, 16>, Option<ViewMut<'static, f32, 3>>)>;

fn load_no_keys<T: AttentionElement>(device: &Device) -> Result<NoKeys<T>, Error> {
    device.load_once((), |()| attend_nothing::<T>())
}

type Parameters<In, Out> = (Problem, In, In, In, Out, Option<ViewMut<'static, f32, 3>>);

#[derive(Clone, Debug)]
enum Loaded<T: AttentionElement> {
    Wgmma(LoadedKernel<Parameters<&'static LoadMap<T, 4>, &'static StoreMap<T, 4>>>),
    Mma(LoadedKernel<Parameters<View<'static, T, 4, 16>, ViewMut<'static, T, 4, 16>>>),
}

impl<T: AttentionElement> Loaded<T> {
    fn new(device: &Device, config: Config) -> Result<Self, Error> {
        Ok(if config.uses_wgmma {
            Self::Wgmma(device.load_once(config, attention_wgmma::<T>)?)
        } else {
            Self::Mma(device.load_once(config, attention_mma::<T>)?)
        })
    }
}

impl<T: AttentionElement> Attention<T> {
    /// Compiles the kernels for heads of 64 or 128 features, unless the device has them already.
    pub fn new(device: &Device, head_size: usize) -> Result<Self, Error> {
        check_head(head_size)?;
        let configs = Config::all(device.target(), head_size).into_iter();
        let kernels = configs.map(|config| Ok((config, Loaded::new(device, config)?)));
        let kernels = kernels.collect::<Result<_, Error>>()?;
        let no_keys = Some(load_no_keys(device)?);
        Ok(Self { device: device.clone(), head: head_size, kernels, no_keys })
    }

    /// Puts the operation on the stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`attention`], and heads of another size than the plan's.
    #[expect(clippy::too_many_arguments, reason = "those of the plain call, and a stream")]
    pub fn run(
        &self,
        stream: &Stream,
        options: AttentionOptions,
        q: Input<'_, T, 4>,
        k: Input<'_, T, 4>,
        v: Input<'_, T, 4>,
        out: Output<'_, T, 4>,
        log_sum_exp: Option<Output<'_, f32, 3>>,
    ) -> Result<(), Error> {
        let (device, head) = (&self.device, self.head);
        let ([batch, heads, queries, _], [_, key_heads, keys, _]) = (q.shape(), k.shape());
        check_operand("q", &q, [batch, heads, queries, head])?;
        check_operand("k", &k, [batch, key_heads, keys, head])?;
        check_operand("v", &v, k.shape())?;
        check_operand("out", &out, q.shape())?;
        if let Some(logarithms) = &log_sum_exp {
            crate::check::shape("log_sum_exp", logarithms.shape(), [batch, heads, queries])?;
        }
        let scale = log2_scale(options.scale, head)?;
        if q.shape().contains(&0) {
            return Ok(());
        }
        check_groups(heads, key_heads)?;
        check_counts(&[batch, heads, queries], keys)?;
        if keys == 0 {
            let kernel = self.no_keys.clone().map_or_else(|| load_no_keys(device), Ok)?;
            let grid = Grid::covering(batch * heads * queries);
            return kernel.launch_on(stream, grid, (out, log_sum_exp));
        }

        let sizes = Sizes { batch, heads, key_heads, queries, keys };
        let config = Config::choose(device.target(), head, sizes, options.causal);
        let kernel = self.kernels.get(&config).cloned();
        let (problem, blocks) = config.launch(sizes, options.causal, scale, device.sm_count());
        let grid = Grid::blocks(blocks);
        match kernel.map_or_else(|| Loaded::new(device, config), Ok)? {
            Loaded::Mma(kernel) => {
                kernel.launch_on(stream, grid, (problem, q, k, v, out, log_sum_exp))
            }
            Loaded::Wgmma(kernel) => {
                let tile = |rows| config.layout(rows).with_rank();
                let (q, out) = (q.load_map(tile(config.block_rows()))?, out.store_map(tile(16))?);
                let (k, v) = (k.load_map(tile(config.keys))?, v.load_map(tile(config.keys))?);
                kernel.launch_on(stream, grid, (problem, &q, &k, &v, &out, log_sum_exp))
            }
        }
    }
}
