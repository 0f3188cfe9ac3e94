//! Failed checks come back as errors, and what cannot be staged is refused.

use super::{Map, run};
use crate::support::device;
use ptx_dsl::prelude::*;
use ptx_runtime::{CheckFailure, Grid};

/// The failure of one block on these inputs, and what the output then holds.
fn failure(kernel: Map, input: &[u32]) -> (CheckFailure, Vec<u32>) {
    let device = device();
    let mut output = device.zeros(input.len()).unwrap();
    let arguments = (&device.upload(input).unwrap(), &mut output);
    device.load(kernel).unwrap().launch(Grid::blocks(1), arguments).unwrap();
    let error = output.to_vec().unwrap_err();
    (error.check_failure().unwrap_or_else(|| panic!("{error}")).clone(), output.to_vec().unwrap())
}

#[track_caller]
fn assert_refused<P>(kernel: Kernel<P>, line: u32, words: &str) {
    let error = kernel.ptx(Target::Sm90).unwrap_err();
    assert!(error.message.contains(words), "{error}");
    assert_eq!(error.location.user_frame().line, line, "{error}");
}

#[test]
fn an_index_out_of_bounds_names_the_line_and_its_caller() {
    #[device]
    fn gather(input: &[u32], i: usize) -> u32 {
        input[input[i] as usize]
    }
    #[kernel(block = 4)]
    fn permute(input: &[u32], output: &mut [u32]) {
        output[thread_index()] = gather(input, thread_index()) + 1;
    }
    let line = line!();
    let (failure, output) = failure(permute(), &[1, 0, 77, 1]);
    assert_eq!(failure.message, "index out of bounds: the len is 4 but the index is 77");
    assert_eq!(failure.thread, [2, 0, 0]);
    let frames: Vec<_> =
        failure.location.frames.iter().map(|frame| (&*frame.file, frame.line)).collect();
    let file = "tests/behaviour/language/checks.rs";
    assert_eq!(frames, [(file, line - 6), (file, line - 2)]);
    assert_eq!(output, [1, 2, 0, 1], "only the failing thread stops, and before its store");
}

#[test]
fn a_failed_lane_does_not_keep_its_warp_waiting_at_a_barrier() {
    #[kernel(block = 32)]
    fn rounds(input: &[u32], output: &mut [u32]) {
        let t = thread_index();
        for round in 0..input[0] {
            if t == 5 {
                output[input[t] as usize] = round;
            }
            sync_threads();
            output[t] = 100 / input[t];
            sync_warp();
            output[t] += input[input[t] as usize];
        }
    }
    let mut input = [2; 32];
    input[5] = 32;
    let (failure, output) = failure(rounds(), &input);
    assert_eq!((failure.thread[0], output[4], output[5]), (5, 52, 0));
}

#[test]
fn each_kind_of_check_says_what_went_wrong() {
    #[kernel(block = 1)]
    fn faulty(input: &[u32], output: &mut [u32]) {
        let x = input[1];
        output[0] = match input[0] {
            0 => 5 / x,
            1 => (i32::MIN % (x as i32 - 1)) as u32,
            2 => input[x as usize + 1..3][0],
            3 => input.get(9).copied().expect("no {ninth} \"input\""),
            4 => [1, 2, 3][x as usize + 3],
            5 => input.load_vector::<2>(x as usize + 1)[0],
            6 => panic!("{x} is not {}, nor {:?}", -2, 0.5),
            8 => input[x as usize + 1..].aligned()[0],
            _ => {
                assert!(x > 3);
                x
            }
        };
    }
    let message = |case: u32, len: usize| failure(faulty(), &[case, 0, 0][..len]).0.message;
    assert_eq!(message(0, 2), "attempt to divide with a divisor of zero");
    assert_eq!(message(1, 2), "attempt to calculate the remainder with overflow");
    assert_eq!(message(2, 2), "range 1..3 is out of bounds for a slice of length 2");
    assert_eq!(message(3, 2), "no {ninth} \"input\"");
    assert_eq!(message(4, 2), "index out of bounds: the len is 3 but the index is 3");
    assert_eq!(message(5, 3), "a vector must be aligned to 8 bytes, but is 4 bytes past that");
    assert_eq!(message(6, 2), "0 is not -2, nor 0.5");
    assert_eq!(message(7, 2), "assertion failed: x > 3");
    assert_eq!(message(8, 2), "a slice must be aligned to 16 bytes, but is 4 bytes past that");
}

#[test]
fn the_right_side_of_a_logical_operator_is_not_checked_when_skipped() {
    #[kernel(block = 32)]
    fn ones(input: &[u32], output: &mut [u32]) {
        let t = thread_index();
        let (and, or) = (t < 20 && input[..20][t] == 1, t >= 20 || input[..20][t] == 0);
        output[t] = and as u32 + 2 * or as u32;
    }
    assert_eq!(run(ones(), &[1; 32]), [[1; 20].as_slice(), &[2; 12]].concat());
}

#[test]
fn overflow_among_constants_is_refused() {
    #[kernel(block = 1)]
    fn wraps(#[comptime] rows: i32, output: &mut [i64]) {
        output[0] = (rows * 65_536) as i64;
    }
    assert_refused(wraps(40_000), line!() - 2, "40000 * 65536 overflows i32");
}

#[test]
fn a_run_time_value_is_no_comptime_argument() {
    #[kernel(block = 1)]
    fn sized(len: usize) {
        shared_slice::<f32>(len);
    }
    assert_refused(sized(), line!() - 2, "not known until the kernel runs");
}

#[test]
fn too_much_shared_memory_is_refused() {
    #[kernel(block = 1)]
    fn greedy() {
        shared_slice::<f32>(50_000);
        shared_slice::<f32>(10_000);
    }
    assert_refused(greedy(), line!() - 2, "240064 bytes, but a block on sm_90 has at most 232448");
}

#[test]
fn a_closure_cannot_change_its_captures_under_a_later_loop() {
    #[kernel(block = 1)]
    fn total(input: &[u32], output: &mut [u32]) {
        let mut sum = 0;
        input.iter().for_each(|value| sum += value);
        output[0] = sum;
    }
    assert_refused(total(), line!() - 3, "`sum` changes under run-time control flow");
}

#[test]
fn host_state_cannot_change_under_a_branch() {
    #[kernel(block = 1)]
    fn log(output: &mut [u32]) {
        let mut events = host!(String::new());
        if output[0] == 0 {
            host!(events.push('x'));
        }
        output[0] = host!(events.len()) as u32;
    }
    assert_refused(log(), line!() - 4, "`events` changes under run-time control flow");
}

#[test]
fn a_plain_function_cannot_write_to_memory() {
    fn overwrite<T>(place: &mut T, value: T) {
        *place = value;
    }
    #[kernel(block = 1)]
    fn lost(output: &mut [u32]) {
        overwrite(&mut output[0], 1);
    }
    assert_refused(lost(), line!() - 2, "a plain function wrote through this reference");
}

#[test]
fn a_plain_function_cannot_keep_a_stale_value() {
    fn copy<T: Copy>(place: &T) -> T {
        *place
    }
    #[kernel(block = 1)]
    fn stale(output: &mut [u32]) {
        let old = copy(&output[0]);
        output[0] = 1;
        output[1] = old;
    }
    assert_refused(stale(), line!() - 2, "may have changed since");
}

#[test]
fn recursion_on_a_run_time_value_is_refused() {
    #[device]
    fn factorial(n: u32) -> u32 {
        if n == 0 { 1 } else { n * factorial(n - 1) }
    }
    #[kernel(block = 1)]
    fn recurses(output: &mut [u32]) {
        output[0] = factorial(output[0]);
    }
    assert_refused(recurses(), line!() - 6, "calls nest more than 64 deep");
}

#[test]
fn a_write_by_a_method_named_like_a_reading_one_is_not_lost() {
    #[device]
    #[derive(Clone, Copy)]
    struct Level(u32);
    #[device]
    impl Level {
        fn clamp(&mut self) {
            self.0 = self.0.min(9);
        }
    }
    #[kernel(block = 32)]
    fn clamps(output: &mut [u32]) {
        let mut level = [Level(output[0])][0];
        if thread_index() == 0 {
            level.clamp();
        }
        output[thread_index()] = level.0;
    }
    assert_refused(clamps(), line!() - 4, "`level` changes under run-time control flow");
}

#[test]
fn a_branch_cannot_give_an_exclusive_reference_to_a_variable() {
    #[kernel(block = 32)]
    fn choose(output: &mut [u32]) {
        let (mut a, mut b) = (1, 2);
        let target = if thread_index() == 0 { &mut a } else { &mut b };
        *target = 3;
        output[0] = a + b;
    }
    assert_refused(choose(), line!() - 4, "cannot be a `&mut` to a variable");
}

#[test]
fn a_write_through_a_receiver_that_is_moved_is_not_lost() {
    #[kernel(block = 32)]
    fn sets(output: &mut [u32]) {
        let mut value = 1;
        let target = Some(&mut value);
        if thread_index() == 0 {
            *target.unwrap() = 2;
        }
        output[thread_index()] = value;
    }
    assert_refused(sets(), line!() - 4, "`target` holds a `&mut` to a variable");
}
