//! Cross-entropy and its gradient.

use super::band::{Band, Row};
use super::element::{RowElement, Stored};
use super::exponentials::Exponentials;
use super::layout::Layout;
use super::plan::{Input, Operation, Order, Output, Plan, load};
use super::share::Share;
use crate::check;
use ptx_dsl::prelude::*;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device, Error, Stream};
use std::ops::RangeInclusive;

#[kernel(block = layout.block(), cluster = layout.cluster, max_registers = layout.registers(96))]
fn cross_entropy_rows<T: Stored, const N: usize>(
    #[comptime] layout: Layout,
    logits: View<T, 2, 2>,
    targets: &[i64],
    ignored_index: i64,
    gradient_scale: f32,
    losses: &mut [f32],
    mut gradient: Option<ViewMut<T, 2, 2>>,
) {
    let band = <Band>::new(layout, logits.shape()[0]);
    let logits = band.input(logits);
    band.optional(&mut gradient, false, |gradient| {
        band.for_each_row(layout, |Row { number, index: row, is_own }| {
            let logits = logits.row([row]);
            let share = match &*gradient {
                Some(gradient) => Share::<N>::new(layout, gradient.row([row]), is_own),
                None => Share::<N>::new(layout, logits, is_own),
            };
            let (target, is_ignored) = (targets[number] as usize, targets[number] == ignored_index);
            let (held, total) = <Exponentials>::of_row(layout, share, share.columns(logits));

            // A failed check would take the context from the whole process, so a bad target gives NaN.
            let is_class = target < logits.len();
            if let Some(gradient) = &mut *gradient {
                let gradient = share.columns_mut(gradient.row_mut([row]));
                let scale = if is_class { gradient_scale / total.sum } else { f32::NAN };
                share.for_each(|piece| {
                    let fetched = piece.padded(held.fetch(piece), f32::NEG_INFINITY);
                    let mut values = fetched.map(|value| fast::exp(value - total.peak) * scale);
                    let place = target.wrapping_sub(piece.start);
                    if is_ignored {
                        values = [0.0; N];
                    } else if place < N {
                        values[place] -= gradient_scale;
                    }
                    piece.store(&mut *gradient, values);
                });
            }
            if is_own && share.is_first() {
                let chosen = if is_class { logits[target].cast::<f32>() } else { f32::NAN };
                losses[number] =
                    if is_ignored { 0.0 } else { total.sum.ln() - (chosen - total.peak) };
            }
        })
    });
}

/// The settings of [`cross_entropy`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CrossEntropyOptions {
    /// A row with this target has a loss and a gradient of zero. The default is -100.
    pub ignored_index: i64,
    /// Multiplies the gradient before it is rounded. The default, 1, is for the sum of the losses;
    /// for their mean, divide by the number of rows that are not ignored.
    pub gradient_scale: f32,
}

impl Default for CrossEntropyOptions {
    fn default() -> Self {
        Self { ignored_index: -100, gradient_scale: 1.0 }
    }
}

type Parameters<T> = (
    View<'static, T, 2, 2>,
    &'static [i64],
    i64,
    f32,
    &'static mut [f32],
    Option<ViewMut<'static, T, 2, 2>>,
);

fn operation<T: RowElement>() -> Operation<Parameters<T>> {
    Operation {
        load: |device, layout| load!(device, cross_entropy_rows::<T>(layout)),
        has_weights: false,
    }
}

/// A plan for [`cross_entropy`].
#[derive(Clone, Debug)]
pub struct CrossEntropy<T: RowElement>(Plan<Parameters<T>>);

impl<T: RowElement> CrossEntropy<T> {
    /// Compiles for these numbers of classes.
    pub fn new(device: &Device, widths: RangeInclusive<usize>) -> Result<Self, Error> {
        Plan::new::<T>(device, widths, operation::<T>()).map(Self)
    }

    /// Puts the operation on the stream. It never allocates, synchronises or compiles.
    ///
    /// # Errors
    /// As for [`cross_entropy`], and a width outside the plan's range.
    pub fn run<A>(
        &self,
        stream: &Stream,
        logits: Input<'_, T>,
        targets: &Buffer<i64, A>,
        options: CrossEntropyOptions,
        losses: &mut Buffer<f32, impl Writable>,
        gradient: Option<Output<'_, T>>,
    ) -> Result<(), Error> {
        let shape @ [rows, _] = logits.shape();
        check::shape("targets", [targets.len()], [rows])?;
        check::shape("losses", [losses.len()], [rows])?;
        check::shape("gradient", gradient.as_ref().map_or(shape, Output::shape), shape)?;
        let (kernel, grid) =
            self.0.choose(&logits, gradient.as_ref().map_or(Order::of(&logits), Order::of))?;
        let CrossEntropyOptions { ignored_index, gradient_scale } = options;
        let arguments = (logits, targets, ignored_index, gradient_scale, losses, gradient);
        kernel.launch_on(stream, grid, arguments)
    }
}

/// Writes each row's loss, `-log_softmax(logits)[target]`, and if asked its gradient,
/// `softmax(logits) - one_hot(target)`.
///
/// A target that is neither a column nor ignored makes its row's loss and gradient NaN.
///
/// # Errors
/// Shapes that do not match, or rows that are not contiguous.
pub fn cross_entropy<T: RowElement, A>(
    logits: Input<'_, T>,
    targets: &Buffer<i64, A>,
    options: CrossEntropyOptions,
    losses: &mut Buffer<f32, impl Writable>,
    gradient: Option<Output<'_, T>>,
) -> Result<(), Error> {
    let plan = CrossEntropy(Plan::on_demand(operation::<T>()));
    plan.run(&logits.device().default_stream(), logits, targets, options, losses, gradient)
}
