//! The scales and zeros on their way to the warps that multiply. They may have any strides, so threads
//! fetch them, many groups at a time.

use super::activation::{Half, UNIT};
use super::config::{BAND, Config};
use super::group::LINES;
use ptx_dsl::prelude::*;

/// A pair of an offset and a scale for each of some groups, and each row of a block.
#[device]
pub struct Factors<'a, T> {
    pairs: &'a mut [T],
    pitch: usize,
}

#[device]
impl<T: Half> Factors<'_, T> {
    pub fn new(#[comptime] config: Config) -> Self {
        let pitch = config.factor_pitch();
        Self { pairs: shared_slice::<T>(2 * config.span() * pitch), pitch }
    }

    /// Those of this lane's rows.
    pub fn of(&self, band: usize, line: usize, group: usize) -> [[T; 2]; LINES] {
        let first = group * self.pitch + band * BAND + line;
        std::array::from_fn(|k| self.pairs.load_vector::<2>(2 * (first + 8 * k)))
    }
}

/// Fills a stage for `rows` rows from `top` on, of which there is at least one. All loads are on their
/// way before it waits for the stage.
#[device]
pub fn fetch<T: Half>(
    #[comptime] config: Config,
    producer: &mut Producer<'_, Factors<'_, T>>,
    (scales, zeros): (View<T, 2>, Option<View<u8, 2>>),
    [top, first_group]: [u32; 2],
    [rows, groups]: [u32; 2],
) {
    let (thread, pass) =
        (Role::current().thread_index(), Role::current().threads() / config.span());
    let (own_row, own_group) = (thread / config.span(), thread % config.span());
    // Past an edge some other scale is read, and dropped. With the same last row in
    // every call, ptxas would keep all the addresses in registers.
    let group = first_group + own_group as u32;
    let last_row = if group < groups { rows.max(1) - 1 } else { 0 } as usize;
    let (origin, shape) = ([top as usize, group.min(groups - 1) as usize], [last_row + 1, 1]);
    let at = |k: usize| [(own_row + k * pass).min(last_row), 0];

    let (passes, scales) = (config.height().div_ceil(pass), scales.window(origin, shape).unwrap());
    let scales = Registers::from_fn(passes, |k| scales[at(k)]);
    let zeros = match zeros {
        Some(zeros) => {
            let zeros = zeros.window(origin, shape).unwrap();
            Registers::from_fn(passes, |k| zeros[at(k)] as u32)
        }
        None => Registers::from_fn(passes, |_| 8u32),
    };
    producer.fill(|_, factors| {
        #[unroll]
        for k in 0..passes {
            let row = own_row + k * pass;
            if row < config.height() {
                // Sums past the last group are zero, but an infinite scale would make them NaN.
                let scale = if group < groups { scales[k] } else { T::ZERO };
                let pair = [(zeros[k] as f32 * -UNIT).cast::<T>(), scale];
                factors.pairs.store_vector(2 * (own_group * factors.pitch + row), pair);
            }
        }
    });
}
