use super::{assert_check_failed, both_generations};
use crate::support::{device, in_child_process};
use cp_async::Size;
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;

const SIZES: [Size; 4] = [Size::Ca4, Size::Ca8, Size::Ca16, Size::Cg16];

/// Copies through shared memory, and reads back what the other warp copied.
#[kernel(block = 64)]
fn exchange(#[comptime] size: Size, #[comptime] zero_fill: bool, input: &[u8], output: &mut [u8]) {
    let staging = shared_slice::<u8>(64 * size.bytes());
    let start = thread_index() * size.bytes();
    if zero_fill {
        cp_async::copy_or_zero(&mut staging[start..], &input[start.min(input.len())..], size);
    } else {
        cp_async::copy(&mut staging[start..], &input[start..], size);
    }
    cp_async::wait_all();
    sync_threads();
    let start = (thread_index() + 32) % 64 * size.bytes();
    output[start..][..size.bytes()].copy_from_slice(&staging[start..][..size.bytes()]);
}

#[test]
fn every_size_copies_and_fills_with_zeros() {
    for ((device, target), size) in
        both_generations().iter().flat_map(|device| SIZES.map(|size| (device, size)))
    {
        let len = 64 * size.bytes();
        for (zero_fill, present) in [(false, len), (true, len), (true, len / 2 + 3), (true, 0)] {
            let mut expected: Vec<u8> = (0..present).map(|i| (i % 251 + 1) as u8).collect();
            let input = device.upload(&expected).unwrap();
            let mut output = device.upload(&vec![0xFF; len]).unwrap();
            let kernel = device.load_for(*target, exchange(size, zero_fill)).unwrap();
            kernel.launch(Grid::blocks(1), (&input, &mut output)).unwrap();
            expected.resize(len, 0);
            assert_eq!(output.to_vec().unwrap(), expected, "{size:?} of {present} bytes");
        }
    }
}

#[test]
fn groups_complete_in_order() {
    #[kernel(block = 32)]
    fn running_sum(input: &[u32], output: &mut [u32]) {
        let (ring, t) = (shared::<[[u32; 32]; 3]>(), thread_index());
        let rounds = input.len() / 32;
        let mut sum = 0;
        for round in 0..rounds + 2 {
            if round < rounds {
                cp_async::copy(&mut ring[round % 3][t..], &input[round * 32 + t..], Size::Ca4);
            }
            cp_async::commit_group();
            cp_async::wait_group(2);
            if round >= 2 {
                sum = sum * 3 + ring[(round - 2) % 3][t];
            }
        }
        output[t] = sum;
    }
    for (device, target) in both_generations() {
        let values: Vec<u32> = (0..7 * 32).collect();
        let mut output = device.zeros(32).unwrap();
        let arguments = (&device.upload(&values).unwrap(), &mut output);
        device.load_for(target, running_sum()).unwrap().launch(Grid::blocks(1), arguments).unwrap();
        let expected = (0..32).map(|t| (0..7).fold(0, |sum, round| sum * 3 + round * 32 + t));
        assert_eq!(output.to_vec().unwrap(), expected.collect::<Vec<u32>>());
    }
}

#[test]
fn an_mbarrier_tracks_copies_with_and_without_noinc() {
    #[kernel(block = 64)]
    fn reverse(#[comptime] noinc: bool, input: &[u32], output: &mut [u32]) {
        let (staging, landed, t) = (shared::<[u32; 64]>(), Mbarrier::new(), thread_index());
        if t == 0 {
            landed.init(64);
        }
        sync_threads();
        cp_async::copy(&mut staging[t..], &input[t..], Size::Ca4);
        if noinc {
            cp_async::arrive_noinc(landed);
        } else {
            cp_async::arrive(landed);
            landed.arrive();
        }
        landed.wait_parity(0);
        output[t] = staging[63 - t];
    }
    for ((device, target), noinc) in
        both_generations().iter().flat_map(|device| [(device, false), (device, true)])
    {
        let input = device.upload(&Vec::from_iter(0..64)).unwrap();
        let mut output = device.zeros(64).unwrap();
        device
            .load_for(*target, reverse(noinc))
            .unwrap()
            .launch(Grid::blocks(1), (&input, &mut output))
            .unwrap();
        assert_eq!(output.to_vec().unwrap(), Vec::from_iter((0..64).rev()));
    }
}

fn exchange_part_of_a_buffer(range: std::ops::Range<usize>) -> Result<Vec<u8>, ptx_runtime::Error> {
    let device = device();
    let (input, mut output) = (device.zeros::<u8>(2048)?, device.zeros(1024)?);
    device
        .load(exchange(Size::Cg16, false))?
        .launch(Grid::blocks(1), (&input.slice(range)?, &mut output))?;
    output.to_vec()
}

#[test]
fn a_short_source_fails_the_launch() {
    in_child_process(|| {
        let message = "the source of `cp.async` needs 16 elements, but has 15";
        assert_check_failed(exchange_part_of_a_buffer(0..1023), message);
    });
}

#[test]
fn a_misaligned_source_fails_the_launch() {
    in_child_process(|| {
        let message =
            "the source of `cp.async` must be aligned to 16 bytes, but is 4 bytes past that";
        assert_check_failed(exchange_part_of_a_buffer(4..2048), message);
    });
}
