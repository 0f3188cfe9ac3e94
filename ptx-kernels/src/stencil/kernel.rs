//! Several steps in one pass. A warp streams down a strip of the grid, and each row that it reads
//! goes through one window for each step, so the steps between never leave registers.
//!
//! A strip's outer columns and first rows lack neighbours. What is wrong there spreads by one radius
//! a step, so neighbouring warps overlap by that much and write only the rest.

use super::config::{LANE_COLUMNS, MAX_DEPTH, Pass, Rule, STRIP, WARPS};
use super::window::{Neighbours, Window};
use ptx_dsl::prelude::*;

/// How many rows are read at once, and how far ahead they are prefetched.
const GROUP: usize = 4;

/// A warp's part of the grid.
#[device]
#[derive(Clone, Copy)]
struct Strip {
    rows: isize,
    columns: isize,
    /// The rows that it writes.
    top: isize,
    bottom: isize,
    /// The first column that it reads, which may be outside the grid.
    left: isize,
}

#[device]
impl Strip {
    fn column(self, k: usize) -> isize {
        self.left + (lane_index() * LANE_COLUMNS + k) as isize
    }

    /// Whether one of the lane's cells is inside the grid, by at least `border` cells.
    fn is_inside(self, row: isize, k: usize, border: isize) -> bool {
        let column = self.column(k);
        (row >= border)
            & (row < self.rows - border)
            & (column >= border)
            & (column < self.columns - border)
    }

    /// Gives the columns outside the grid the value of the nearest one inside.
    fn clamped<T: Number>(self, values: [T; LANE_COLUMNS]) -> [T; LANE_COLUMNS] {
        let first = (-self.left).max(0) as usize;
        let last = ((self.columns - 1 - self.left) as usize).min(STRIP - 1);
        let before = warp::shuffle(values[0], first / LANE_COLUMNS % 32);
        let after = warp::shuffle(values[last % LANE_COLUMNS], last / LANE_COLUMNS);
        std::array::from_fn(|k| {
            let value = if self.column(k) < 0 { before } else { values[k] };
            if self.column(k) < self.columns { value } else { after }
        })
    }
}

/// The index that is read for one that may be outside the grid.
#[device]
pub(super) fn source(index: isize, len: isize, #[comptime] rule: Rule) -> usize {
    if host!(rule == Rule::Wrap) {
        index.rem_euclid(len) as usize
    } else {
        index.max(0).min(len - 1) as usize
    }
}

/// Gives one step its input's row of this index, and gets its output's row a radius further up.
/// There is a `rule` only where the boundary is near.
#[device]
fn step<T: Number>(
    #[comptime] pass: Pass,
    #[comptime] rule: Option<Rule>,
    update: &impl Fn(Neighbours<T>) -> T,
    (strip, fill): (Strip, T),
    window: Window<T>,
    (row, mut values): (isize, [T; LANE_COLUMNS]),
) -> (Window<T>, [T; LANE_COLUMNS]) {
    let clamps = host!(rule == Some(Rule::Clamp));
    if clamps {
        values = strip.clamped(values);
    } else if host!(rule == Some(Rule::Constant)) {
        values = std::array::from_fn(|k| if strip.is_inside(row, k, 0) { values[k] } else { fill });
    }
    let window = window.push(values, clamps && row == 0, clamps && row >= strip.rows);
    let radius = pass.radius as isize;
    let updated = std::array::from_fn(|k| {
        let neighbours = window.neighbours(k);
        let value = update(neighbours);
        let stays = host!(rule == Some(Rule::Fixed)) && !strip.is_inside(row - radius, k, radius);
        if stays { neighbours.at(0, 0) } else { value }
    });
    (window, updated)
}

/// Takes the strip from top to bottom. With no `rule`, all that it reads must be inside the grid.
#[device]
fn sweep<T: Number, const ALIGN: usize>(
    #[comptime] pass: Pass,
    #[comptime] rule: Option<Rule>,
    update: &impl Fn(Neighbours<T>) -> T,
    (strip, fill): (Strip, T),
    x: View<T, 2, ALIGN>,
    y: &mut ViewMut<T, 2, ALIGN>,
) {
    let reach = pass.reach() as isize;
    let (start, end) = (strip.top - reach, strip.bottom + reach);
    let sources: [usize; LANE_COLUMNS] =
        std::array::from_fn(|k| source(strip.column(k), strip.columns, host!(pass.rule)));
    let read = |row: isize| -> [T; LANE_COLUMNS] {
        if rule.is_some() {
            let row = source(row, strip.rows, host!(pass.rule));
            sources.map(|column| x[[row, column]])
        } else {
            x.load_vector::<LANE_COLUMNS>([row as usize, strip.column(0) as usize])
        }
    };
    let offset = lane_index() * LANE_COLUMNS;
    let writes = offset >= pass.margin() && offset < STRIP - pass.margin();
    let written = if writes { (strip.bottom - strip.top) as u32 } else { 0 };

    // Checked once here, columns need no checks in the loop, whose branches would delay its loads.
    let ([rows, columns], first) = (y.shape(), strip.column(0) as usize);
    for column in sources {
        assert!(column < x.shape()[1]);
    }
    if rule.is_none() {
        let beyond = first.wrapping_add(LANE_COLUMNS);
        assert!(first <= beyond && beyond <= x.shape()[1] && beyond <= columns);
    }

    let mut windows = [Window::<T>::new(pass.radius); MAX_DEPTH];
    // The boundary's tests need registers of their own.
    let group_len = if rule.is_some() { GROUP / 2 } else { GROUP };
    let last_read = end.min(strip.rows) - 1;
    let mut row = start;
    while row < end {
        let group = Registers::from_fn(group_len, |k| read(row + k as isize));
        // The assembler would move an early load down to its use, but leaves a prefetch alone.
        // Every fourth lane is enough to touch each line of a row.
        let next = (row + (GROUP + lane_index() % GROUP) as isize).max(0).min(last_read);
        prefetch_l2(&x[[next as usize, sources[0]]]);
        #[unroll]
        for slot in 0..group_len {
            let mut values = group[slot];
            #[unroll]
            for depth in 0..pass.steps {
                let input = (row - (depth * pass.radius) as isize, values);
                let (window, updated) =
                    step(host!(pass), host!(rule), update, (strip, fill), windows[depth], input);
                windows[depth] = window;
                values = updated;
            }
            let done = row - reach;
            if ((done as u32).wrapping_sub(strip.top as u32) < written) & ((done as usize) < rows) {
                if rule.is_none() {
                    y.store_vector([done as usize, first], values);
                } else {
                    #[unroll]
                    for k in 0..LANE_COLUMNS {
                        if (strip.column(k) as usize) < columns {
                            y[[done as usize, strip.column(k) as usize]] = values[k];
                        }
                    }
                }
            }
            row += 1;
        }
    }
}

/// A warp's band and strip. Those at the boundary are slower, so they go first rather than finish alone.
#[device]
fn place(warp: usize, bands: usize, strips: usize) -> (usize, usize) {
    let (outer, inner) = (strips.min(3), strips.saturating_sub(3));
    let (band, strip) = if warp < outer * bands {
        (warp / outer, (strips - warp % outer) % strips)
    } else {
        let rest = warp - outer * bands;
        (rest / inner, 1 + rest % inner)
    };
    ((band + bands - 1) % bands, strip)
}

#[kernel(block = 32 * WARPS, blocks_per_sm = 8 / WARPS)]
pub(super) fn stencil_pass<T: Number, const ALIGN: usize>(
    #[comptime] pass: Pass,
    #[comptime] update: impl Fn(Neighbours<T>) -> T,
    x: View<T, 2, ALIGN>,
    mut y: ViewMut<T, 2, ALIGN>,
    fill: T,
    height: u32,
    bands: u32,
) {
    let [rows, columns] = x.shape();
    let (warp, strips) = (block_index() * WARPS + warp_index(), columns.div_ceil(pass.width()));
    if warp >= bands as usize * strips {
        return;
    }
    let (band, strip) = place(warp, bands as usize, strips);
    let top = band * height as usize;
    let strip = Strip {
        rows: rows as isize,
        columns: columns as isize,
        top: top as isize,
        bottom: (top + height as usize).min(rows) as isize,
        left: (strip * pass.width()) as isize - pass.margin() as isize,
    };
    let reach = pass.reach() as isize;
    let is_interior = strip.top >= reach
        && strip.bottom + reach + GROUP as isize <= strip.rows
        && strip.left >= 0
        && strip.left + STRIP as isize <= strip.columns;
    let update = |neighbours: Neighbours<T>| update(neighbours);
    if is_interior {
        sweep(host!(pass), host!(None::<Rule>), &update, (strip, fill), x, &mut y);
    } else {
        sweep(host!(pass), host!(Some(pass.rule)), &update, (strip, fill), x, &mut y);
    }
}
