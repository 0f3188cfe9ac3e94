//! Faults that other macro languages have shipped.

use super::run;
use ptx_dsl::prelude::*;

#[test]
fn a_mutable_copy_does_not_share_its_sources_register() {
    #[kernel(block = 32)]
    fn advance(_: &[u32], output: &mut [u32]) {
        let t = thread_index();
        let mut j = t;
        for _ in 0..3 {
            j += 32;
        }
        if block_index() == 0 {
            output[t] = j as u32;
        }
    }
    assert_eq!(run(advance(), &[0; 128]), Vec::from_iter((96..128).chain([0xDEAD_BEEF; 96])));
}

agree! { every_kind_of_binding_holds_a_value_of_its_own:
    fn advanced(mut j: u32) -> u32 {
        for _ in 0..j % 4 {
            j += 32;
        }
        j
    }

    pub fn f(mut x: u32) -> u32 {
        let (pair, array, before) = ((x, x), [x; 2], x);
        let (mut other_pair, mut other_array) = (pair, array);
        let passed = advanced(x);
        for _ in 0..before % 3 {
            other_pair.0 += 1;
            other_array[1] += 2;
            x += 4;
            let mut before = before;
            before += 8;
            other_pair.1 += before;
        }
        let all = [x, before, passed, pair.0, array[1], other_pair.0, other_pair.1, other_array[1]];
        all.iter().fold(0u32, |hash, &value| hash.wrapping_mul(1009).wrapping_add(value))
    }
}

#[test]
fn the_right_side_of_a_logical_operator_runs_only_where_it_is_needed() {
    #[device]
    fn count(counter: &mut u32) -> bool {
        atomic(counter).fetch_add(1, Ordering::Relaxed) < 1000
    }
    #[kernel(block = 32)]
    fn counts(_: &[u32], output: &mut [u32]) {
        let (t, counters) = (thread_index(), shared::<[u32; 32]>());
        counters[t] = 0;
        sync_threads();
        let _ = t < 20 && count(&mut counters[0]);
        let _ = t < 20 || count(&mut counters[1]);
        let _ = (t < 20) & count(&mut counters[2]);
        let _ = (t < 20) | count(&mut counters[3]);
        sync_threads();
        output[t] = counters[t];
    }
    assert_eq!(run(counts(), &[0; 32])[..5], [20, 12, 32, 32, 0]);
}

#[test]
fn return_in_a_helper_does_not_end_the_thread_or_skip_a_barrier() {
    #[device]
    fn double_even(x: u32) -> u32 {
        for _ in 0..x {
            if x % 2 == 1 {
                return 0;
            }
        }
        2 * x
    }
    #[device]
    fn nested(x: u32) -> u32 {
        if x == 0 {
            return 0;
        }
        double_even(x)
    }
    #[kernel(block = 32)]
    fn helpers(_: &[u32], output: &mut [u32]) {
        let value = nested(thread_index() as u32) + 1;
        assert_eq!(sync_threads_count(true), 32);
        output[thread_index()] = value;
    }
    assert_eq!(run(helpers(), &[0; 32])[..6], [1, 1, 5, 1, 9, 1]);
}

#[test]
fn a_macros_variable_is_not_the_callers_of_the_same_name() {
    macro_rules! twice_if_odd {
        ($total:ident, $step:block) => {
            #[kernel(block = 4)]
            fn hygienic(input: &[u32], output: &mut [u32]) {
                let mut $total = input[thread_index()];
                if $total % 2 == 1 {
                    let total = 100;
                    $step;
                    output[4 + thread_index()] = total;
                }
                output[thread_index()] = $total;
            }
        };
    }
    twice_if_odd!(total, { total *= 2 });
    let device = crate::support::device();
    let (input, mut output) = (device.upload(&[1, 2, 3, 4]).unwrap(), device.zeros(8).unwrap());
    device
        .load(hygienic())
        .unwrap()
        .launch(ptx_runtime::Grid::blocks(1), (&input, &mut output))
        .unwrap();
    assert_eq!(output.to_vec().unwrap(), [2, 2, 6, 4, 100, 0, 100, 0]);
}
