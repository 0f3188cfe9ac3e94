//! Softmax and its logarithm.

use super::band::Band;
use super::element::{RowElement, Stored};
use super::exponentials::Exponentials;
use super::layout::Layout;
use super::plan::{Input, Operation, Order, Output, Plan, load};
use super::share::Share;
use crate::check;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Stream};
use std::ops::RangeInclusive;

#[kernel(block = layout.block(), cluster = layout.cluster, max_registers = layout.registers(80))]
fn softmax_rows<T: Stored, const N: usize>(
    #[comptime] layout: Layout,
    #[comptime] logarithm: bool,
    x: View<T, 2, 2>,
    mut y: ViewMut<T, 2, 2>,
) {
    let band = <Band>::new(layout, x.shape()[0]);
    let x = band.input(x);
    band.output(&mut y, |y| {
        band.for_each_row(layout, |row| {
            let (x, y) = (x.row([row.index]), y.row_mut([row.index]));
            let share = Share::<N>::new(layout, &*y, row.is_own);
            let (x, y) = (share.columns(x), share.columns_mut(y));
            let (held, total) = <Exponentials>::of_row(layout, share, x);
            let scale = if logarithm { total.sum.ln() } else { fast::recip(total.sum) };
            share.for_each(|piece| {
                let values = piece.padded(held.fetch(piece), f32::NEG_INFINITY).map(|value| {
                    let distance = value - total.peak;
                    if logarithm { distance - scale } else { fast::exp(distance) * scale }
                });
                piece.store(&mut *y, values);
            });
        })
    });
}

type Parameters<T> = (View<'static, T, 2, 2>, ViewMut<'static, T, 2, 2>);

fn operation<T: RowElement, const LOGARITHM: bool>() -> Operation<Parameters<T>> {
    Operation {
        load: |device, layout| load!(device, softmax_rows::<T>(layout, LOGARITHM)),
        has_weights: false,
    }
}

/// A plan for [`softmax`] or [`log_softmax`].
#[derive(Clone, Debug)]
pub struct Softmax<T: RowElement>(Plan<Parameters<T>>);

impl<T: RowElement> Softmax<T> {
    /// Compiles [`softmax`] for rows of these widths.
    pub fn new(device: &Device, widths: RangeInclusive<usize>) -> Result<Self, Error> {
        Plan::new::<T>(device, widths, operation::<T, false>()).map(Self)
    }

    /// Compiles [`log_softmax`] for rows of these widths.
    pub fn logarithmic(device: &Device, widths: RangeInclusive<usize>) -> Result<Self, Error> {
        Plan::new::<T>(device, widths, operation::<T, true>()).map(Self)
    }

    /// Puts the operation on the stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`softmax`], and a width outside the plan's range.
    pub fn run(&self, stream: &Stream, x: Input<'_, T>, y: Output<'_, T>) -> Result<(), Error> {
        check::shape("y", y.shape(), x.shape())?;
        let (kernel, grid) = self.0.choose(&x, Order::of(&y))?;
        kernel.launch_on(stream, grid, (x, y))
    }
}

/// Writes `exp(x) / sum(exp(x))` for each row of `x`.
///
/// # Errors
/// Shapes that differ, or rows that are not contiguous.
pub fn softmax<T: RowElement>(x: Input<'_, T>, y: Output<'_, T>) -> Result<(), Error> {
    Softmax(Plan::on_demand(operation::<T, false>())).run(&x.device().default_stream(), x, y)
}

/// Writes `x - ln(sum(exp(x)))` for each row of `x`.
///
/// # Errors
/// As for [`softmax`].
pub fn log_softmax<T: RowElement>(x: Input<'_, T>, y: Output<'_, T>) -> Result<(), Error> {
    Softmax(Plan::on_demand(operation::<T, true>())).run(&x.device().default_stream(), x, y)
}
