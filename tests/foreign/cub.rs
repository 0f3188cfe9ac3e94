//! CUB's collectives.

use crate::compilers::{Source, source};
use crate::harness::Given::{Int, Output};
use crate::harness::{Kernel, buffer, histogram, items, running_sums, sorted};
use ptx_runtime::{Class, ForeignArgument as Argument};

pub const CUB: Source = source!("cuda/cub.cu", Sm80);
/// A merge loads the key after the last, and never uses it.
const OF_MERGING: &[Class] = &[Class::UninitialisedRead];

/// Runs two blocks, and expects each run of `size` items to become `expected` of it.
#[track_caller]
fn transforms(kernel: Kernel, size: usize, expected: fn(&[i32]) -> Vec<i32>) {
    let input = items(1024);
    let expected = Vec::from_iter(input.chunks(size).flat_map(expected));
    kernel.blocks(2, 1).gives(&[buffer(&input), Output(1024)], &expected);
}

crate::tests! {
    fn block_sums() {
        let input = items(128);
        for name in ["sum_by_warps", "sum_by_raking"] {
            for count in [128, 77] {
                let sum: i32 = input[..count].iter().sum();
                Kernel::new(CUB, name).gives(&[buffer(&input), Output(1), Int(count)], &[sum]);
            }
        }
    }

    fn scan_by_raking() {
        transforms(Kernel::new(CUB, "scan_by_raking"), 512, running_sums);
    }

    fn scan_by_warps() {
        transforms(Kernel::new(CUB, "scan_by_warps"), 512, running_sums);
    }

    fn radix_sort() {
        transforms(Kernel::new(CUB, "radix_sort"), 512, sorted);
    }

    fn merge_sort() {
        transforms(Kernel::new(CUB, "merge_sort").with_faults(OF_MERGING), 512, sorted);
    }

    fn warp_sort() {
        transforms(Kernel::new(CUB, "warp_sort").with_faults(OF_MERGING), 64, sorted);
    }

    fn differences() {
        transforms(Kernel::new(CUB, "differences"), 512, |items| {
            std::iter::once(items[0]).chain(items.windows(2).map(|two| two[1] - two[0])).collect()
        });
    }

    fn histograms() {
        let input = items(1024);
        for name in ["count_by_atomics", "count_by_sorting"] {
            Kernel::new(CUB, name).blocks(2, 1).gives(&[buffer(&input), Output(64)], &histogram(&input));
        }
    }

    fn warp_scan() {
        let input = items(128);
        let expected = Vec::from_iter(input.chunks(32).flat_map(running_sums));
        Kernel::new(CUB, "warp_scan").gives(&[buffer(&input), Output(128)], &expected);
    }

    fn segmented_sum() {
        let (input, mut expected, mut head) = (items(128), [0; 128], 0);
        for (index, item) in input.iter().enumerate() {
            head = if index % 5 == 0 || index % 32 == 0 { index } else { head };
            expected[head] += item;
        }
        Kernel::new(CUB, "segmented_sum").gives(&[buffer(&input), Output(128)], &expected);
    }

    fn scan_with_look_back() {
        const TILES: usize = 40;
        let (input, scan) = (items(TILES * 512), Kernel::new(CUB, "look_back").blocks(TILES, 1));
        scan.computes(&running_sums(&input), |device| {
            let (input, mut output) = (device.upload(&input)?, device.zeros(input.len())?);
            let mut states = device.zeros::<u64>(TILES + 32)?;
            let tiles = Argument::structure([Argument::buffer_mut(&mut states)]);
            Kernel::new(CUB, "clear_tiles").launch(device, [tiles, Argument::value(TILES as i32)])?;
            let tiles = Argument::structure([Argument::buffer_mut(&mut states)]);
            scan.launch(device, [tiles, Argument::buffer(&input), Argument::buffer_mut(&mut output)])?;
            output.to_vec()
        });
    }
}
