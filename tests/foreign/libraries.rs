//! Cooperative groups, `nvcuda::wmma`, and libcu++'s pipelines, barriers and atomics.

use crate::compilers::{Source, source};
use crate::harness::Given::{Int, Output};
use crate::harness::{Kernel, buffer, errors, histogram, items, product, running_sums, sorted};
use ptx_runtime::Class;

const GROUPS: Source = source!("cuda/groups.cu", Sm90);
pub const WMMA: Source = source!("cuda/wmma.cu", Sm75);
const ASYNCHRONOUS: [Source; 2] =
    [source!("cuda/asynchronous.cu", Sm80), source!("cuda/asynchronous.cu", Sm90)];

fn reverses_batches(name: &'static str) {
    let input = items(7 * 128);
    let expected = Vec::from_iter(input.chunks(128).flat_map(|batch| batch.iter().rev()).copied());
    for source in ASYNCHRONOUS {
        Kernel::new(source, name).gives(&[buffer(&input), Output(input.len()), Int(7)], &expected);
    }
}

fn sums_across_blocks(name: &'static str) {
    let input = items(8);
    let given = [buffer(&input), Output(1), buffer(&[0; 9])];
    for source in ASYNCHRONOUS {
        Kernel::new(source, name).blocks(8, 1).gives(&given, &[input.iter().sum::<i32>()]);
    }
}

crate::tests! {
    fn tile_sums() {
        let input = items(128);
        // Across warps, one lane acquires and tells the others by a shuffle, which orders no memory.
        let across_warps = Kernel::new(GROUPS, "tile_sum<64>").with_faults(&[Class::Race]);
        for (kernel, size) in [(Kernel::new(GROUPS, "tile_sum<8>"), 8), (across_warps, 64)] {
            let sums = input.chunks(size).flat_map(|tile| vec![tile.iter().sum::<i32>(); size]);
            kernel.gives(&[buffer(&input), Output(128)], &Vec::from_iter(sums));
        }
    }

    fn tile_scan() {
        let input = items(128);
        let expected = Vec::from_iter(input.chunks(16).flat_map(running_sums));
        Kernel::new(GROUPS, "tile_scan").gives(&[buffer(&input), Output(128)], &expected);
    }

    fn coalesced_group() {
        let (input, kernel) = (items(128), Kernel::new(GROUPS, "keep_odd"));
        let odd = Vec::from_iter(input.iter().copied().filter(|item| item % 2 == 1));
        let given = [buffer(&input), Output(odd.len()), buffer(&[0])];
        kernel.computes(&sorted(&odd), |device| Ok(sorted(&kernel.launch_with(device, &given)?.0)));
    }

    fn labelled_groups() {
        let input = items(128);
        let sum = |at: usize| input[at & !31..=at].iter().filter(|it| *it % 4 == input[at] % 4).sum();
        let expected: Vec<i32> = (0..128).map(sum).collect();
        Kernel::new(GROUPS, "scan_by_label").gives(&[buffer(&input), Output(128)], &expected);
    }

    fn group_copy() {
        let input = items(512);
        let expected = Vec::from_iter(input.iter().rev().copied());
        Kernel::new(GROUPS, "reverse").gives(&[buffer(&input), Output(512)], &expected);
    }

    fn cluster_histogram() {
        let (input, kernel) = (items(512), Kernel::new(GROUPS, "cluster_count").blocks(4, 1));
        kernel.gives(&[buffer(&input), Output(64)], &histogram(&input));
    }

    fn grid_group() {
        let (input, plain) = (items(140 * 32), Kernel::new(GROUPS, "grid_reverse").threads(32, 1).blocks(140, 1));
        let given = [buffer(&input), Output(input.len()), buffer(&vec![0; input.len()])];
        let kernel = Kernel { is_cooperative: true, ..plain };
        kernel.gives(&given, &Vec::from_iter(input.iter().rev().copied()));
        assert_eq!(errors(plain.launch_with::<i32>(&plain.simulator(), &given))[0].class, Class::Trap);
        let error = kernel.blocks(5000, 1).launch_with::<i32>(&kernel.simulator(), &given).unwrap_err();
        assert!(error.to_string().contains("has room for 4224 blocks"), "{error}");
    }

    fn wmma_product() {
        let (a, b, c) = product(32, 48, 80);
        let given = [buffer(&a), buffer(&b), Output(c.len()), Int(48), Int(80)];
        let doubled = Vec::from_iter(c.iter().map(|sum| 2.0 * sum));
        Kernel::new(WMMA, "product").blocks(2, 3).threads(32, 1).gives(&given, &doubled);
    }

    fn thread_pipeline() {
        reverses_batches("thread_pipeline");
    }

    fn block_pipeline() {
        reverses_batches("block_pipeline");
    }

    fn barrier_copy() {
        reverses_batches("barrier_copy");
    }

    fn producer_and_consumers() {
        reverses_batches("producer_and_consumers");
    }

    fn atomic_ref() {
        sums_across_blocks("last_block_sums");
    }

    fn semaphore() {
        sums_across_blocks("sum_in_turn");
    }

    fn latch() {
        sums_across_blocks("sum_after_latch");
    }
}
