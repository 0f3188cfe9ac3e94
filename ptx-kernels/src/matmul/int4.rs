//! 4-bit weights times a few rows of 16-bit activations, which is bound by reading the weights.
//!
//! The weights are the left factor of `mma.sync`, and go from global memory straight to registers.
//! A lane has 32 consecutive ones of a row, which is not the order of a fragment. But the order of K
//! is free, so the activations are shuffled to match instead.

use crate::check::require;
use half::{bf16, f16};
use ptx_dsl::Stage;
use ptx_dsl::prelude::*;
use ptx_runtime::access::{Exclusive, Shared};
use ptx_runtime::{Device, Error, Grid, LoadedKernel, Pod, Stream, Strided};

/// The weights that share a scale.
const GROUP: usize = 128;
const PER_WORD: usize = 8;
/// The rows of weights in a block. Its warps take the groups in turn.
const ROWS: usize = 64;
const WARPS: usize = 3;
/// How many of its turns ahead a warp starts the weights on their way into L2.
const AHEAD: usize = 2;

/// An activation or a scale: `bf16` or `f16`.
pub trait Activation: Pod + Stage<Staged: Half> {
    /// Two of a power of two, so large that its last bit is worth 1.
    #[doc(hidden)]
    const MAGIC: u32;
}

impl Activation for bf16 {
    const MAGIC: u32 = 0x4300_4300;
}

impl Activation for f16 {
    const MAGIC: u32 = 0x6400_6400;
}

/// An [`Activation`] in device code.
#[device]
pub trait Half: Float + Factor {
    fn join(low: Self, high: Self) -> Self::Word;
    fn difference(a: u32, b: u32) -> Self::Word;
}

macro_rules! half {
    ($($half:ident $pair:ident)*) => {$(
        #[device]
        impl Half for $half {
            fn join(low: Self, high: Self) -> $pair {
                $pair::new(low, high)
            }

            fn difference(a: u32, b: u32) -> $pair {
                $pair::from_bits(a) - $pair::from_bits(b)
            }
        }
    )*};
}
half!(bf16 Bf16x2 f16 F16x2);

/// A matrix of `[N, K]` weights, each of which is `(code - zero) * scale`. K is a multiple of 128.
#[derive(Clone)]
pub struct Int4Weights<'a, T: Pod> {
    /// `[N, K / 8]`: eight codes in each word, the first in its lowest bits. Rows start on 16 bytes.
    pub codes: Strided<u32, 2, Shared<'a>>,
    /// `[N, K / 128]`, with any strides.
    pub scales: Strided<T, 2, Shared<'a>>,
    /// The same for the zeros, which are below 16. Without them, all are 8.
    pub zeros: Option<Strided<u8, 2, Shared<'a>>>,
}

/// A block has `8 * tiles` rows of `x`. As a constant, `magic` would cost an instruction for every two
/// weights.
#[kernel(block = 32 * WARPS, blocks_per_sm = 4)]
fn multiply_int4<T: Half>(
    #[comptime] tiles: usize,
    magic: u32,
    x: View<T, 2, 16>,
    codes: View<u32, 2, 16>,
    scales: View<T, 2>,
    zeros: Option<View<u8, 2>>,
    mut y: ViewMut<T, 2>,
) {
    let ([tokens, _], [outputs, words]) = (x.shape(), codes.shape());
    let token_blocks = tokens.div_ceil(8 * tiles);
    let (block, token_blocks) = (block_index() as u32, token_blocks as u32);
    let first_token = (block % token_blocks) as usize * 8 * tiles;
    let top = (block / token_blocks) as usize * ROWS;
    let (line, quarter, groups) = (lane_index() / 4, lane_index() % 4, words / (GROUP / PER_WORD));
    // Past an edge the last row is read again, and its sums are dropped.
    let lines: [&[u32]; ROWS / 8] =
        std::array::from_fn(|k| codes.row([(top + 8 * k + line).min(outputs - 1)]));
    let kept: [usize; ROWS / 32] =
        std::array::from_fn(|k| (top + 32 * k + lane_index()).min(outputs - 1));
    let token = |tile: usize| (first_token + 8 * tile + line).min(tokens - 1);

    // For each 8 tokens and each 8 rows, those of this lane's row and its two tokens.
    let mut totals = [[[0.0f32; 2]; ROWS / 8]; 2];
    for group in (warp_index()..groups).step_by(WARPS) {
        let word = (4 * group + quarter) * 4;
        let packed = lines.map(|line| line.load_vector::<4>(word));
        // Each lane reads the scales and zeros of two rows, which takes the fewest addresses.
        let own = kept.map(|row| {
            let zero = match zeros {
                Some(zeros) => zeros[[row, group]] as u32 % 16,
                None => 8,
            };
            (scales[[row, group]].to_bits().cast::<u32>() << 16) | zero
        });
        let activations = Registers::from_fn(4 * tiles, |k| {
            let v = x.load_vector::<PER_WORD>([token(k / 4), (word + k % 4) * PER_WORD]);
            [T::join(v[0], v[4]), T::join(v[1], v[5]), T::join(v[2], v[6]), T::join(v[3], v[7])]
        });
        let later = ((group + AHEAD * WARPS) * (GROUP / PER_WORD)).min(words - 1);
        for row in kept {
            prefetch_l2(&codes[[row, later]]);
        }

        #[unroll]
        for band in 0..ROWS / 16 {
            let mut sums = [[0.0f32; 4]; 2];
            let pairs: [u32; 2] =
                std::array::from_fn(|k| warp::shuffle(own[band / 2], band % 2 * 16 + 8 * k + line));
            let offsets = pairs.map(|pair| (pair % 16 * 0x0001_0001) | magic);
            let factors = pairs.map(|pair| T::from_bits((pair >> 16).cast()).cast::<f32>());
            #[unroll]
            for step in 0..8 {
                let left: [T::Word; 4] = std::array::from_fn(|k| {
                    let (row, shift) = (2 * band + k % 2, 8 * (step % 2) + 4 * (k / 2));
                    let codes = ((packed[row][step / 2] >> shift) & 0x000f_000f) | magic;
                    T::difference(codes, offsets[k % 2])
                });
                #[unroll]
                for tile in 0..tiles {
                    let all = activations[4 * tile + step / 2];
                    let right = [all[2 * (step % 2)], all[2 * (step % 2) + 1]];
                    let new = mma::multiply::<T, T, f32>(&left, &right, &sums[tile], false);
                    sums[tile] = std::array::from_fn(|k| new[k]);
                }
            }
            #[unroll]
            for k in 0..4 * tiles {
                let (tile, row) = (k / 4, 2 * band + k % 4 / 2);
                let total = totals[tile][row][k % 2];
                totals[tile][row][k % 2] = sums[tile][k % 4].mul_add(factors[row % 2], total);
            }
        }
    }

    // The padding keeps the lanes' tokens in different banks.
    let by_warp = shared::<[[[f32; ROWS + 4]; 16]; WARPS]>();
    #[unroll]
    for k in 0..2 * tiles * ROWS / 8 {
        let (tile, row, token) = (k / (2 * ROWS / 8), k / 2 % (ROWS / 8), k % 2);
        by_warp[warp_index()][8 * tile + 2 * quarter + token][8 * row + line] =
            totals[tile][row][token];
    }
    sync_threads();
    #[no_unroll]
    for index in (thread_index()..8 * tiles * ROWS).step_by(32 * WARPS) {
        let (token, row) = (index / ROWS, index % ROWS);
        let total =
            (1..WARPS).fold(by_warp[0][token][row], |sum, warp| sum + by_warp[warp][token][row]);
        if first_token + token < tokens && top + row < outputs {
            y[[first_token + token, top + row]] = total.cast::<T>();
        }
    }
}

type Parameters<T> = (
    u32,
    View<'static, T, 2, 16>,
    View<'static, u32, 2, 16>,
    View<'static, T, 2>,
    Option<View<'static, u8, 2>>,
    ViewMut<'static, T, 2>,
);

/// The plan of [`int4_matmul`], for every size.
#[derive(Clone)]
pub struct Int4Matmul<T: 'static>([LoadedKernel<Parameters<T>>; 2]);

impl<T: Activation> Int4Matmul<T> {
    /// Compiles its two kernels, unless the device has them already.
    pub fn new(device: &Device) -> Result<Self, Error> {
        let load = |tiles: usize| device.load_once(tiles, multiply_int4::<T>);
        Ok(Self([load(1)?, load(2)?]))
    }

    /// Puts the product on a stream. It never allocates, synchronises or compiles.
    pub fn run(
        &self,
        stream: &Stream,
        x: Strided<T, 2, Shared<'_>>,
        Int4Weights { codes, scales, zeros }: Int4Weights<'_, T>,
        y: Strided<T, 2, Exclusive<'_>>,
    ) -> Result<(), Error> {
        let ([tokens, depth], [outputs, _]) = (x.shape(), codes.shape());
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
            crate::check::shape(name, given, needed)?;
        }
        let tiles = if tokens <= 8 { 1 } else { 2 };
        let grid = Grid::blocks(tokens.div_ceil(8 * tiles).saturating_mul(outputs.div_ceil(ROWS)));
        self.0[tiles - 1].launch_on(stream, grid, (T::MAGIC, x, codes, scales, zeros, y))
    }
}

/// Sets `y`, of shape `[M, N]`, to `x` times the transpose of the weights. The rows of `x` start on 16
/// bytes. It is for decoding: the weights are read once for every 16 rows of `x`.
///
/// # Errors
/// Shapes that do not match, and rows of `x` or of the codes that are not aligned.
pub fn int4_matmul<T: Activation>(
    x: Strided<T, 2, Shared<'_>>,
    weights: Int4Weights<'_, T>,
    y: Strided<T, 2, Exclusive<'_>>,
) -> Result<(), Error> {
    Int4Matmul::new(x.device())?.run(&x.device().default_stream(), x, weights, y)
}
