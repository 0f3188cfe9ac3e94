//! The sum of a row's exponentials, for softmax and cross-entropy.

use super::element::Stored;
use super::exchange;
use super::layout::Layout;
use super::share::Share;
use ptx_dsl::prelude::*;

/// Stands for `sum * exp(peak)`, which could overflow.
#[device]
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Exponentials {
    /// The greatest element, but never negative infinity, whose distance from itself is NaN.
    pub peak: f32,
    pub sum: f32,
}

#[device]
impl Exponentials {
    /// Brings a row into `held`, and sums it in one pass.
    pub fn of_row<T: Stored, const N: usize>(
        #[comptime] layout: Layout,
        share: Share<N>,
        held: &mut [T],
        row: &[T],
    ) -> Self {
        share.start_loading(&mut *held, row);
        let landed = exchange::prepare::<Self>(layout, 1);
        cp_async::wait_all();
        let own = share.fold(Self { peak: f32::MIN, sum: 0.0 }, |before, piece| {
            let values = piece.padded(piece.fetch(&*held, row), f32::NEG_INFINITY);
            let peak = values.iter().fold(before.peak, |peak, &value| peak.max(value));
            let sum = values.iter().map(|&value| fast::exp(value - peak)).sum::<f32>();
            Self { peak, sum: before.relative_to(peak) + sum }
        });
        exchange::reduce(layout, landed[0], own, |a, b| {
            let peak = a.peak.max(b.peak);
            Self { peak, sum: a.relative_to(peak) + b.relative_to(peak) }
        })
    }

    fn relative_to(self, peak: f32) -> f32 {
        self.sum * fast::exp(self.peak - peak)
    }
}
