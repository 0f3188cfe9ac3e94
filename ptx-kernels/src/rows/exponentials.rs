//! The sum of a row's exponentials, for softmax and cross-entropy.

use super::element::Stored;
use super::exchange;
use super::held::Held;
use super::layout::Layout;
use super::piece::Piece;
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
    /// Reads a row, and sums it.
    pub fn of_row<T: Stored, const N: usize>(
        #[comptime] layout: Layout,
        share: Share<N>,
        row: &[T],
    ) -> (Held<'_, T, N>, Self) {
        let (held, landed) = <Held<T, N>>::load::<Self>(layout, 1, share, row, &mut None, 0);
        let fetch = |piece: Piece<N>| piece.padded(held.fetch(piece), f32::NEG_INFINITY);
        let greatest = |peak: f32, values: [f32; N]| values.iter().fold(peak, |a, &b| a.max(b));
        let sum = |peak: f32, values: [f32; N]| {
            values.iter().map(|&value| fast::exp(value - peak)).sum::<f32>()
        };
        // A second pass over registers is free, and then each exponential is taken only once.
        let total = if layout.in_registers {
            let own = share.fold(f32::MIN, |peak, piece| greatest(peak, fetch(piece)));
            let peak = exchange::reduce(layout, landed[0], own, |a, b| a.max(b));
            let own = share.fold(0.0, |before, piece| before + sum(peak, fetch(piece)));
            Self { peak, sum: exchange::reduce(layout, landed[0], own, |a, b| a + b) }
        } else {
            let own = share.fold(Self { peak: f32::MIN, sum: 0.0 }, |before, piece| {
                let values = fetch(piece);
                let peak = greatest(before.peak, values);
                Self { peak, sum: before.relative_to(peak) + sum(peak, values) }
            });
            exchange::reduce(layout, landed[0], own, |a, b| {
                let peak = a.peak.max(b.peak);
                Self { peak, sum: a.relative_to(peak) + b.relative_to(peak) }
            })
        };
        (held, total)
    }

    fn relative_to(self, peak: f32) -> f32 {
        self.sum * fast::exp(self.peak - peak)
    }
}
