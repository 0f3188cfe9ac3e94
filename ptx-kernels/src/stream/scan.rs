//! The plain calls and the plan of a scan.

use super::item::{Partial, Reducible};
use super::layout::{SHORT_SCAN_RUN, SHORT_SCAN_THREADS, ScanLayout, scan_words};
use super::operator::{Combine, Operator};
use super::scan_kernels::{clear, scan_short, scan_tiles_once};
use crate::check;
use crate::load::load_with;
use ptx_dsl::Kernel;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device, Error, Grid, LoadedKernel, Stream};
use std::ops::RangeInclusive;

/// Sets `y[i]` to `x[0..=i]` combined.
///
/// The operator's closure captures nothing. For one that captures, make a [`Scan`].
pub fn inclusive_scan<T: Reducible, A>(
    operator: Operator<T::Partial, impl Combine<T::Partial>>,
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    scan(true, operator, x, y)
}

/// Like [`inclusive_scan`], of `x[0..i]`, so `y[0]` is the identity.
pub fn exclusive_scan<T: Reducible, A>(
    operator: Operator<T::Partial, impl Combine<T::Partial>>,
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    scan(false, operator, x, y)
}

fn scan<T: Reducible, A>(
    is_inclusive: bool,
    operator: Operator<T::Partial, impl Combine<T::Partial>>,
    x: &Buffer<T, A>,
    y: &mut Buffer<T, impl Writable>,
) -> Result<(), Error> {
    check::captures_nothing(&operator.combine);
    let device = x.device();
    let plan = Scan::new(is_inclusive, device, operator, x.len()..=x.len())?;
    let mut workspace = device.scratch(plan.workspace_bytes())?;
    plan.run(&device.default_stream(), x, y, &mut workspace)
}

const LONGEST_SHORT: usize = SHORT_SCAN_THREADS * SHORT_SCAN_RUN;

type Short<T, W> = LoadedKernel<(W, &'static [T], &'static mut [T])>;
type TileParameters<T, W> = (W, usize, u32, &'static [T], &'static mut [T], &'static mut [u64]);
type Tiles<T, W> = LoadedKernel<TileParameters<T, W>>;
type Clear = LoadedKernel<(&'static mut [u64],)>;

/// The plan of [`inclusive_scan`] and [`exclusive_scan`].
#[derive(Clone)]
pub struct Scan<T: Reducible> {
    short: Option<Short<T, T::Partial>>,
    long: Option<(Clear, Tiles<T, T::Partial>)>,
    identity: T::Partial,
    lengths: RangeInclusive<usize>,
}

impl<T: Reducible> Scan<T> {
    /// Compiles an inclusive scan for inputs of these lengths.
    pub fn inclusive(
        device: &Device,
        operator: Operator<T::Partial, impl Combine<T::Partial>>,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        Self::new(true, device, operator, lengths)
    }

    /// Compiles an exclusive scan for inputs of these lengths.
    pub fn exclusive(
        device: &Device,
        operator: Operator<T::Partial, impl Combine<T::Partial>>,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        Self::new(false, device, operator, lengths)
    }

    fn new(
        is_inclusive: bool,
        device: &Device,
        Operator { identity, combine }: Operator<T::Partial, impl Combine<T::Partial>>,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self, Error> {
        check::some_lengths(&lengths)?;
        let (mut short, mut long) = (None, None);
        if *lengths.start() <= LONGEST_SHORT {
            let kernel = |is_inclusive, combine| scan_short::<T, T::Partial>(is_inclusive, combine);
            short = Some(load_with(device, is_inclusive, &combine, kernel)?);
        }
        if *lengths.end() > LONGEST_SHORT {
            let tiles = load_with(device, is_inclusive, &combine, kernel_for)?;
            long = Some((device.load_once((), |()| clear())?, tiles));
        }
        Ok(Self { short, long, identity, lengths })
    }

    /// The size of the workspace, which starts on a multiple of 8 bytes and may hold anything.
    pub fn workspace_bytes(&self) -> usize {
        let tiles = ScanLayout::most_tiles(*self.lengths.end(), size_of::<T>());
        scan_words(tiles, size_of::<T::Partial>()) * size_of::<u64>()
    }

    /// Scans `x` into `y`, on `stream`.
    pub fn run<A>(
        &self,
        stream: &Stream,
        x: &Buffer<T, A>,
        y: &mut Buffer<T, impl Writable>,
        workspace: &mut Buffer<u8, impl Writable>,
    ) -> Result<(), Error> {
        check::same_len(x.len(), y.len())?;
        check::planned(x.len(), &self.lengths)?;
        let mut workspace = check::workspace::<u64>(workspace, self.workspace_bytes())?;
        match (&self.short, &self.long) {
            (Some(kernel), _) if x.len() <= LONGEST_SHORT => {
                kernel.launch_on(stream, Grid::blocks(1), (self.identity, x, y))
            }
            (_, long) => {
                let (clear, kernel) = long.as_ref().expect("the plan is for this length");
                let lag = check::start(y).lag();
                let ScanLayout { tiles, rounds } = ScanLayout::new(y.len(), lag, size_of::<T>());
                let mut words =
                    workspace.slice_mut(..scan_words(tiles, size_of::<T::Partial>()))?;
                let mut grid = Grid::blocks(tiles);
                if !words.is_empty() {
                    clear.launch_on(stream, Grid::covering(words.len()), (&mut words,))?;
                    grid = grid.dependent();
                }
                kernel.launch_on(stream, grid, (self.identity, lag, rounds as u32, x, y, words))
            }
        }
    }
}

fn kernel_for<T: Reducible<Partial = W>, W: Partial>(
    is_inclusive: bool,
    combine: impl Combine<W>,
) -> Kernel<TileParameters<T, W>> {
    scan_tiles_once::<T, W>(is_inclusive, combine, W::to_word, W::from_word)
}
