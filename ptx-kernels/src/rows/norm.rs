//! RMS norm and layer norm.

use super::element::{RowElement, Stored};
use super::exchange;
use super::layout::Layout;
use super::plan::{Input, Output, Plan, load, only, require_shape};
use super::share::{Share, holding, own_row};
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Error, Slice, Stream};
use std::ops::RangeInclusive;

/// Without `centred` it is RMS norm, which takes the mean to be zero.
#[kernel(block = layout.block(), cluster = layout.cluster, max_registers = layout.registers())]
fn normalise_rows<T: Stored, const N: usize>(
    #[comptime] layout: Layout,
    #[comptime] centred: bool,
    x: View<T, 2, 2>,
    mut residual: Option<ViewMut<T, 2, 2>>,
    weight: &[T],
    bias: Option<&[T]>,
    epsilon: f32,
    mut y: ViewMut<T, 2, 2>,
) {
    let (row, is_own) = own_row(layout, x.shape()[0]);
    let (x, y) = (x.row([row]), y.row_mut([row]));
    let share = Share::<N>::new(layout, &*y, is_own);
    let held = holding::<T, N>(layout);
    share.start_loading(&mut *held, x);
    let landed = exchange::prepare::<f32>(layout, if centred { 2 } else { 1 });
    match &mut residual {
        Some(residual) => add_residual(share, &mut *held, x, residual.row_mut([row])),
        None => cp_async::wait_all(),
    }
    let source = match &residual {
        Some(residual) => residual.row([row]),
        None => x,
    };

    let per_column = (x.len() as f32).recip();
    // The variance is taken about the mean, in a pass of its own, so that nothing cancels.
    let mean = if centred {
        let own = share
            .fold(0.0, |sum, piece| sum + piece.fetch(&*held, source).iter().copied().sum::<f32>());
        exchange::reduce(layout, landed[1], own, |a, b| a + b) / x.len() as f32
    } else {
        0.0
    };
    let centre = |value: f32| if centred { value - mean } else { value };
    let own = share.fold(0.0, |sum, piece| {
        let values = piece.padded(piece.fetch(&*held, source).map(&centre), 0.0);
        sum + values.iter().fold(0.0, |sum, &value| value.mul_add(value, sum))
    });
    let squares = exchange::reduce(layout, landed[0], own, |a, b| a + b);
    let scale = squares.mul_add(per_column, epsilon).rsqrt();

    let (batch, bias) = if centred { (2, bias) } else { (4, None) };
    share.for_each_with(batch, (weight, bias), |piece, weight, bias| {
        let values = piece.fetch(&*held, source).map(|value| centre(value) * scale);
        let results = std::array::from_fn(|i| {
            if centred { values[i].mul_add(weight[i], bias[i]) } else { values[i] * weight[i] }
        });
        piece.store(&mut *y, results);
    });
}

/// Adds `x`, which is on its way into `held`, to `residual`, and holds the rounded sum instead.
#[device]
fn add_residual<T: Stored, const N: usize>(
    share: Share<N>,
    held: &mut [T],
    x: &[T],
    residual: &mut [T],
) {
    // The pass below has one load in flight at a time, which is too few for main memory.
    share.for_each(|piece| {
        if piece.slot.is_some() {
            prefetch_l2(&residual[piece.start]);
        }
    });
    cp_async::wait_all();
    share.for_each(|piece| {
        let (new, old) = (piece.fetch(&*held, x), piece.load_alone(&*residual));
        let sums: [f32; N] = std::array::from_fn(|i| new[i] + old[i]);
        piece.keep(&mut *held, sums);
        piece.store(&mut *residual, sums);
    });
}

type Parameters<T> = (
    View<'static, T, 2, 2>,
    Option<ViewMut<'static, T, 2, 2>>,
    &'static [T],
    Option<&'static [T]>,
    f32,
    ViewMut<'static, T, 2, 2>,
);

/// What both plans are.
#[derive(Clone, Debug)]
struct Norm<T: RowElement>(Plan<Parameters<T>>);

impl<T: RowElement> Norm<T> {
    fn new(device: &Device, widths: RangeInclusive<usize>, centred: bool) -> Result<Self, Error> {
        Plan::new::<T>(device, widths, |layout| load!(device, normalise_rows::<T>(layout, centred)))
            .map(Self)
    }

    fn run(
        &self,
        stream: &Stream,
        x: Input<'_, T>,
        residual: Option<Output<'_, T>>,
        (weight, bias): (Slice<'_, T>, Option<Slice<'_, T>>),
        epsilon: f32,
        y: Output<'_, T>,
    ) -> Result<(), Error> {
        let shape @ [_, width] = x.shape();
        require_shape("residual", residual.as_ref().map_or(shape, Output::shape), shape)?;
        require_shape("weight", [weight.len()], [width])?;
        require_shape("bias", [bias.as_ref().map_or(width, Slice::len)], [width])?;
        require_shape("y", y.shape(), shape)?;
        let (kernel, grid) = self.0.choose(shape)?;
        kernel.launch_on(stream, grid, (x, residual, weight, bias, epsilon, y))
    }
}

/// A plan for [`rms_norm`].
#[derive(Clone, Debug)]
pub struct RmsNorm<T: RowElement>(Norm<T>);

impl<T: RowElement> RmsNorm<T> {
    /// Compiles for rows of these widths.
    pub fn new(device: &Device, widths: RangeInclusive<usize>) -> Result<Self, Error> {
        Norm::new(device, widths, false).map(Self)
    }

    /// Puts the operation on the stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`rms_norm`], and a width outside the plan's range.
    pub fn run<A>(
        &self,
        stream: &Stream,
        x: Input<'_, T>,
        residual: Option<Output<'_, T>>,
        weight: &Buffer<T, A>,
        epsilon: f32,
        y: Output<'_, T>,
    ) -> Result<(), Error> {
        self.0.run(stream, x, residual, (weight.slice(..)?, None), epsilon, y)
    }
}

/// A plan for [`layer_norm`].
#[derive(Clone, Debug)]
pub struct LayerNorm<T: RowElement>(Norm<T>);

impl<T: RowElement> LayerNorm<T> {
    /// Compiles for rows of these widths.
    pub fn new(device: &Device, widths: RangeInclusive<usize>) -> Result<Self, Error> {
        Norm::new(device, widths, true).map(Self)
    }

    /// Puts the operation on the stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`layer_norm`], and a width outside the plan's range.
    pub fn run<A>(
        &self,
        stream: &Stream,
        x: Input<'_, T>,
        residual: Option<Output<'_, T>>,
        (weight, bias): (&Buffer<T, A>, Option<&Buffer<T, A>>),
        epsilon: f32,
        y: Output<'_, T>,
    ) -> Result<(), Error> {
        let bias = bias.map(|bias| bias.slice(..)).transpose()?;
        self.0.run(stream, x, residual, (weight.slice(..)?, bias), epsilon, y)
    }
}

/// Writes `x / sqrt(mean(x²) + epsilon) * weight` for each row of `x`.
///
/// With a `residual`, it adds `x` to that in place, and normalises the rounded sum instead.
///
/// # Errors
/// Shapes that do not match, or rows that are not contiguous.
pub fn rms_norm<T: RowElement, A>(
    x: Input<'_, T>,
    residual: Option<Output<'_, T>>,
    weight: &Buffer<T, A>,
    epsilon: f32,
    y: Output<'_, T>,
) -> Result<(), Error> {
    let plan = RmsNorm::new(x.device(), only(x.shape()))?;
    plan.run(&x.device().default_stream(), x, residual, weight, epsilon, y)
}

/// Writes `(x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias` for each row of `x`.
///
/// The variance divides by the width. A `residual` works as for [`rms_norm`].
///
/// # Errors
/// Shapes that do not match, or rows that are not contiguous.
pub fn layer_norm<T: RowElement, A>(
    x: Input<'_, T>,
    residual: Option<Output<'_, T>>,
    (weight, bias): (&Buffer<T, A>, Option<&Buffer<T, A>>),
    epsilon: f32,
    y: Output<'_, T>,
) -> Result<(), Error> {
    let plan = LayerNorm::new(x.device(), only(x.shape()))?;
    plan.run(&x.device().default_stream(), x, residual, (weight, bias), epsilon, y)
}
