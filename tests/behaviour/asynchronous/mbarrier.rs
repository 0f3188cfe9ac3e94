use super::{both_generations, hopper};
use crate::support::{device, in_child_process};
use ptx_dsl::prelude::*;
use ptx_runtime::Grid;

#[test]
fn phases_hand_values_round_by_token_and_by_parity() {
    #[kernel(block = 64)]
    fn rotate(#[comptime] by_token: bool, rounds: u32, output: &mut [u32]) {
        let (slots, barrier, t) = (shared::<[[u32; 64]; 2]>(), Mbarrier::new(), thread_index());
        if t == 0 {
            barrier.init(64);
        }
        sync_threads();
        let mut value = t as u32;
        for round in 0..rounds {
            slots[round as usize % 2][t] = value;
            let token = barrier.arrive();
            if by_token {
                barrier.wait(token);
            } else {
                barrier.wait_parity(round);
            }
            value = slots[round as usize % 2][(t + 9) % 64];
        }
        output[t] = value;
    }
    for ((device, target), by_token) in
        both_generations().iter().flat_map(|device| [(device, false), (device, true)])
    {
        let mut output = device.zeros(64).unwrap();
        device
            .load_for(*target, rotate(by_token))
            .unwrap()
            .launch(Grid::blocks(1), (5, &mut output))
            .unwrap();
        assert_eq!(output.to_vec().unwrap(), Vec::from_iter((0..64).map(|t| (t + 45) % 64)));
    }
}

#[test]
fn tests_see_each_step_of_a_barriers_life() {
    #[kernel(block = 1)]
    fn life(seen: &mut [u8]) {
        let barrier = Mbarrier::new();
        barrier.init(2);
        let fresh = [barrier.test_parity(0), barrier.test_parity(1)];
        let token = barrier.arrive_and_drop();
        let half = barrier.test(token);
        barrier.arrive();
        let whole = barrier.test(token);
        // One arrival was dropped, so the next phase needs only one.
        let alone = barrier.test(barrier.arrive());
        barrier.invalidate();
        barrier.init(1);
        let again = barrier.test_parity(0);
        seen.copy_from_slice(
            &[fresh[0], fresh[1], half, whole, alone, again].map(|done| done as u8),
        );
    }
    for (device, target) in both_generations() {
        let mut seen = device.zeros(6).unwrap();
        device.load_for(target, life()).unwrap().launch(Grid::blocks(1), (&mut seen,)).unwrap();
        assert_eq!(seen.to_vec().unwrap(), [0, 1, 0, 1, 1, 0]);
    }
}

#[test]
fn a_phase_needs_its_arrivals_and_its_bytes() {
    #[kernel(block = 1)]
    fn counts(input: &[u32], seen: &mut [u32]) {
        let (barrier, staging) = (Mbarrier::new(), shared::<[u32; 8]>());
        barrier.init(3);
        barrier.expect_tx(16);
        barrier.arrive_many(2);
        let token = barrier.arrive_expect_tx(16);
        seen[0] = barrier.test(token) as u32;
        bulk::load(&mut staging[..4], &input[4..], barrier);
        bulk::load(&mut staging[4..], &input[..4], barrier);
        barrier.wait(token);
        seen[1..].copy_from_slice(staging);
    }
    let device = hopper();
    let (input, mut seen) =
        (device.upload(&[1, 2, 3, 4, 5, 6, 7, 8]).unwrap(), device.upload(&[9; 9]).unwrap());
    device.load(counts()).unwrap().launch(Grid::blocks(1), (&input, &mut seen)).unwrap();
    assert_eq!(seen.to_vec().unwrap(), [0, 5, 6, 7, 8, 1, 2, 3, 4]);
}

#[test]
fn a_wait_that_cannot_end_is_an_error_with_its_line() {
    #[kernel(block = 32, watchdog_ms = 200)]
    fn one_short() {
        let barrier = Mbarrier::new();
        if thread_index() == 0 {
            barrier.init(33);
        }
        sync_threads();
        barrier.wait(barrier.arrive());
    }
    let place = format!("tests/behaviour/asynchronous/mbarrier.rs:{}", line!() - 2);
    in_child_process(|| {
        let device = device();
        device.load(one_short()).unwrap().launch(Grid::blocks(1), ()).unwrap();
        let message = device.synchronize().unwrap_err().to_string();
        let cause = if device.is_simulator() { "deadlock" } else { "did not end within 200 ms" };
        assert!(message.contains(cause) && message.contains(&place), "{message}");
    });
}
