//! What both kinds of attention take, and what they refuse.

use crate::check::{self, require};
use half::{bf16, f16};
use ptx_dsl::{Factor, Float, Stage};
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Error, Pod, Strided};
use std::f32::consts::LOG2_E;

/// An element of queries, keys and values: `f16` or `bf16`. Scores and sums are `f32`.
pub trait AttentionElement: Pod + Stage<Staged: Float + Factor> {}

impl AttentionElement for f16 {}
impl AttentionElement for bf16 {}

pub type Input<'a, T, const RANK: usize> = Strided<T, RANK, Shared<'a>>;
pub type Output<'a, T, const RANK: usize> = Strided<T, RANK, Exclusive<'a>>;

/// The kernels count in 32 bits, and add a query's position to a key's.
const MOST: usize = 1 << 29;

pub fn check_head(size: usize) -> Result<(), Error> {
    require(matches!(size, 64 | 128), || {
        format!("a head has 64 or 128 features, not {size}; pad it with zeros and give the scale")
    })
}

pub fn check_operand<T: Pod, const RANK: usize, A>(
    name: &str,
    operand: &Strided<T, RANK, A>,
    shape: [usize; RANK],
) -> Result<(), Error> {
    check::shape(name, operand.shape(), shape)?;
    check::aligned_rows(name, operand)
}

pub fn check_groups(heads: usize, key_heads: usize) -> Result<(), Error> {
    let most = heads.max(key_heads);
    require(most <= MOST, || format!("attention takes up to 2^29 heads, not {most}"))?;
    require(key_heads > 0 && heads.is_multiple_of(key_heads), || {
        format!("{heads} query heads cannot share {key_heads} heads of keys evenly")
    })
}

/// The product of `queries` is their number in all heads.
pub fn check_counts(queries: &[usize], keys: usize) -> Result<(), Error> {
    let queries = queries.iter().fold(1usize, |all, &extent| all.saturating_mul(extent));
    require(queries <= MOST && keys <= MOST, || {
        format!(
            "attention takes up to 2^29 queries in all and keys in a sequence, not {queries} and {keys}"
        )
    })
}

/// The factor that makes a score a power of two.
pub fn log2_scale(scale: Option<f32>, head: usize) -> Result<f32, Error> {
    let scale = scale.unwrap_or((head as f32).sqrt().recip());
    require(scale > 0.0 && (scale * LOG2_E).is_finite(), || {
        format!("the scale must be positive and finite, not {scale}")
    })?;
    Ok(scale * LOG2_E)
}
