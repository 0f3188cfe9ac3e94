//! RMS norm and layer norm.

use super::affine::Affine;
use super::band::{Band, Row};
use super::element::{RowElement, Stored};
use super::exchange;
use super::held::Held;
use super::layout::Layout;
use super::plan::{Input, Operation, Order, Output, Plan, load};
use super::share::Share;
use crate::access::VECTOR_BYTES;
use crate::check;
use ptx_dsl::prelude::*;
use ptx_runtime::{Buffer, Device, Error, Slice, Stream};
use std::ops::RangeInclusive;

/// Without `centred` it is RMS norm, which takes the mean to be zero.
#[kernel(
    block = layout.block(),
    cluster = layout.cluster,
    max_registers = layout.registers(if centred { 96 } else { 80 } + if size_of::<T>() == 4 { 16 } else { 0 })
)]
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
    let (band, bias) = (<Band>::new(layout, x.shape()[0]), if centred { bias } else { None });
    let x = band.input(x);
    band.optional(&mut residual, true, |residual| {
        band.output(&mut y, |y| {
            band.for_each_row(layout, |row| {
                let (x, y) = (x.row([row.index]), y.row_mut([row.index]));
                normalise::<T, N>(
                    layout,
                    centred,
                    row,
                    (x, &mut *residual),
                    (weight, bias),
                    epsilon,
                    y,
                );
            })
        })
    });
}

#[device]
fn normalise<T: Stored, const N: usize>(
    #[comptime] layout: Layout,
    #[comptime] centred: bool,
    Row { index: row, is_own, .. }: Row,
    (x, residual): (&[T], &mut Option<ViewMut<T, 2, 2>>),
    (weight, bias): (&[T], Option<&[T]>),
    epsilon: f32,
    y: &mut [T],
) {
    let width = x.len() as f32;
    let share = Share::<N>::new(layout, &*y, is_own);
    let (x, y) = (share.columns(x), share.columns_mut(y));
    let affine = <Affine<T, N>>::load(share, share.columns(weight), bias);
    let exchanges = if centred { 2 } else { 1 };
    let (held, landed) =
        <Held<T, N>>::load::<f32>(layout, exchanges, share, x, &mut *residual, row);
    let affine = if centred { affine } else { affine.with_last_postponed(share) };
    let held = held.backed_by(match &*residual {
        Some(residual) if layout.overflows => residual.row([row]),
        _ => x,
    });

    // The variance is taken about the mean, in a pass of its own, so that nothing cancels.
    let mean = if centred {
        let own =
            share.fold(0.0, |sum, piece| sum + held.fetch(piece).iter().copied().sum::<f32>());
        let sum = exchange::reduce(layout, landed[1], own, |a, b| a + b);
        // A step of Newton's makes it exact for a constant row, without the call in a division.
        let guess = fast::div(sum, width);
        guess + fast::div((-guess).mul_add(width, sum), width)
    } else {
        0.0
    };
    let centre = |value: f32| if centred { value - mean } else { value };
    let own = share.fold(0.0, |sum, piece| {
        let values = held.fetch(piece).map(&centre);
        let values = if centred { piece.padded(values, 0.0) } else { values };
        sum + values.iter().fold(0.0, |sum, &value| value.mul_add(value, sum))
    });
    let squares = exchange::reduce(layout, landed[0], own, |a, b| a + b);
    let scale = (fast::div(squares, width) + epsilon).rsqrt();

    affine.for_each(share, |piece, weight, bias| {
        let values = held.fetch(piece).map(|value| centre(value) * scale);
        let results = std::array::from_fn(|i| {
            if centred { values[i].mul_add(weight[i], bias[i]) } else { values[i] * weight[i] }
        });
        piece.store(&mut *y, results);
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

fn operation<T: RowElement, const CENTRED: bool>() -> Operation<Parameters<T>> {
    Operation {
        load: |device, layout| load!(device, normalise_rows::<T>(layout, CENTRED)),
        has_weights: true,
    }
}

/// What both plans are.
#[derive(Clone, Debug)]
struct Norm<T: RowElement>(Plan<Parameters<T>>);

impl<T: RowElement> Norm<T> {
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
        check::shape("residual", residual.as_ref().map_or(shape, Output::shape), shape)?;
        check::shape("weight", [weight.len()], [width])?;
        check::shape("bias", [bias.as_ref().map_or(width, Slice::len)], [width])?;
        check::shape("y", y.shape(), shape)?;
        let mut vectors = std::iter::once(&weight).chain(&bias);
        let mut order = residual.iter().map(Order::of).fold(Order::of(&y), Order::and);
        order.is_aligned &=
            vectors.all(|vector| vector.address().is_multiple_of(VECTOR_BYTES as u64));
        let (kernel, grid) = self.0.choose(&x, order)?;
        kernel.launch_on(stream, grid, (x, residual, weight, bias, epsilon, y))
    }
}

/// A plan for [`rms_norm`].
#[derive(Clone, Debug)]
pub struct RmsNorm<T: RowElement>(Norm<T>);

impl<T: RowElement> RmsNorm<T> {
    /// Compiles for rows of these widths.
    pub fn new(device: &Device, widths: RangeInclusive<usize>) -> Result<Self, Error> {
        Ok(Self(Norm(Plan::new::<T>(device, widths, operation::<T, false>())?)))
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
        Ok(Self(Norm(Plan::new::<T>(device, widths, operation::<T, true>())?)))
    }

    /// Puts the operation on the stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`layer_norm`], and a width outside the plan's range.
    #[allow(clippy::too_many_arguments)]
    pub fn run<A>(
        &self,
        stream: &Stream,
        x: Input<'_, T>,
        residual: Option<Output<'_, T>>,
        weight: &Buffer<T, A>,
        bias: Option<&Buffer<T, A>>,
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
    let plan = RmsNorm(Norm(Plan::on_demand(operation::<T, false>())));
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
    weight: &Buffer<T, A>,
    bias: Option<&Buffer<T, A>>,
    epsilon: f32,
    y: Output<'_, T>,
) -> Result<(), Error> {
    let plan = LayerNorm(Norm(Plan::on_demand(operation::<T, true>())));
    plan.run(&x.device().default_stream(), x, residual, weight, bias, epsilon, y)
}
