//! Atomics, shuffles, votes and reductions.

use crate::support::{device, in_child_process};
use Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use ptx_dsl::prelude::*;
use ptx_runtime::{Error, Grid};

#[test]
fn integer_atomics_combine_every_thread() -> Result<(), Error> {
    #[kernel(block = 64)]
    fn combine(words: &mut [i32], wide: &mut [u64], tickets: &mut [u32]) {
        let i = global_index();
        let ticket = atomic(&mut words[0]).fetch_add(1, Relaxed);
        tickets[ticket as usize] = 1;
        atomic(&mut words[1]).fetch_sub(i as i32, AcqRel);
        atomic(&mut words[2]).fetch_min(5 - i as i32, Relaxed);
        atomic(&mut words[3]).scope(Scope::System).fetch_max(i as i32 - 5, SeqCst);
        atomic(&mut wide[0]).fetch_or(1 << (i % 40), Release);
        atomic(&mut wide[1]).fetch_and(!(1 << (i % 40)), Acquire);
        atomic(&mut wide[2]).fetch_xor((i as u64) << 33, Relaxed);
        atomic(&mut wide[3]).fetch_update(Relaxed, |old| old * 3 % 1_000_003);
        if atomic(&mut words[4]).compare_and_swap(0, 7, Relaxed) == 0 {
            atomic(&mut words[5]).swap(9, Relaxed);
            atomic(&mut words[6]).fetch_add(1, Relaxed);
        }
    }
    let device = device();
    let (mut words, mut wide) = (device.zeros(7)?, device.upload(&[0, u64::MAX, 1, 1])?);
    let mut tickets = device.zeros(192)?;
    device.load(combine())?.launch(Grid::blocks(3), (&mut words, &mut wide, &mut tickets))?;
    assert_eq!(words.to_vec()?, [192, -(191 * 192 / 2), -186, 186, 7, 9, 1]);
    let power = (0..192).fold(1, |old, _| old * 3 % 1_000_003);
    assert_eq!(wide.to_vec()?, [(1 << 40) - 1, u64::MAX << 40, 1, power]);
    assert_eq!(tickets.to_vec()?, [1; 192]);
    Ok(())
}

#[test]
fn float_atomics_work_in_both_memories() -> Result<(), Error> {
    #[kernel(block = 64)]
    fn combine(singles: &mut [f32], doubles: &mut [f64], halves: &mut [f16]) {
        let (total, t) = (shared::<f32>(), thread_index());
        if t == 0 {
            *total = 0.0;
        }
        sync_threads();
        atomic(total).fetch_add(t as f32, Relaxed);
        atomic(&mut singles[1]).fetch_max(t as f32 - 70.0, Relaxed);
        atomic(&mut doubles[0]).fetch_sub(0.25, Relaxed);
        atomic(&mut doubles[1]).fetch_min(-(t as f64), Relaxed);
        atomic(&mut halves[1]).fetch_add(f16::ONE, Relaxed);
        sync_threads();
        if t == 0 {
            atomic(&mut singles[0]).fetch_add(*total, Relaxed);
        }
    }
    let device = device();
    let (mut singles, mut doubles) = (device.upload(&[0.0, f32::NAN])?, device.zeros(2)?);
    let mut halves = device.zeros(2)?;
    device.load(combine())?.launch(Grid::blocks(2), (&mut singles, &mut doubles, &mut halves))?;
    assert_eq!(singles.to_vec()?, [4032.0, -7.0]);
    assert_eq!(doubles.to_vec()?, [-32.0, -63.0]);
    assert_eq!(halves.to_vec()?, [0.0, 128.0].map(f16::from_f32));
    Ok(())
}

/// Each block waits for the one before it, and passes on a sum.
#[kernel(block = 1, watchdog_ms = 300)]
fn relay(first: usize, flags: &mut [u32], sums: &mut [u32]) {
    let b = block_index();
    if b != first {
        atomic(&mut flags[b]).wait_until(|flag| flag == 1);
    }
    sums[b + 1] = sums[b] + b as u32;
    if b % 2 == 0 {
        atomic(&mut flags[b + 1]).store(1, Release);
    } else {
        fence::memory(Release, Scope::Device);
        atomic(&mut flags[b + 1]).store(1, Relaxed);
    }
}

fn relayed(first: usize) -> Result<Vec<u32>, Error> {
    let device = device();
    let (mut flags, mut sums) = (device.zeros(6)?, device.zeros(6)?);
    device.load(relay())?.launch(Grid::blocks(5), (first, &mut flags, &mut sums))?;
    sums.to_vec()
}

#[test]
fn a_flag_hands_data_from_block_to_block() {
    assert_eq!(relayed(0).unwrap(), [0, 0, 1, 3, 6, 10]);
}

#[test]
fn a_wait_for_a_flag_that_nobody_sets_is_an_error() {
    in_child_process(|| {
        let message = relayed(1).unwrap_err().to_string();
        assert!(
            message.contains("deadlock") || message.contains("did not end within 300 ms"),
            "{message}"
        );
    });
}

#[test]
fn an_ordering_that_rust_rejects_is_refused() {
    #[kernel(block = 1)]
    fn releasing_load(data: &mut [u32]) {
        data[1] = atomic(&mut data[0]).load(Release);
    }
    let message = releasing_load().ptx(Target::Sm80).unwrap_err().message;
    assert_eq!(message, "an atomic load cannot be `Ordering::Release`");
}

#[test]
fn shuffles_move_any_value() -> Result<(), Error> {
    #[kernel(block = 64)]
    fn moves(output: &mut [[f64; 6]]) {
        let t = thread_index();
        let (wide, half, flag) =
            warp::shuffle((t << 40, bf16::from_f32(t as f32), t % 2 == 1), 31 - lane_index());
        let up = warp::shuffle_up(-(t as i8), 3);
        let down = warp::shuffle_down(t as f64, 30);
        let across = warp::shuffle_xor((t > 9).then_some(t as f32), 5).unwrap_or(-1.0);
        output[t] = [
            (wide >> 40) as f64,
            half.to_f32() as f64,
            flag as u8 as f64,
            up as f64,
            down,
            across as f64,
        ];
    }
    let device = device();
    let mut output = device.zeros(64)?;
    device.load(moves())?.launch(Grid::blocks(1), (&mut output,))?;
    let expected = (0..64i32).map(|t| {
        let (up, down) = (if t % 32 >= 3 { t - 3 } else { t }, if t % 32 < 2 { t + 30 } else { t });
        [t ^ 31, t ^ 31, (t ^ 31) % 2, -up, down, if t ^ 5 > 9 { t ^ 5 } else { -1 }].map(f64::from)
    });
    assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn votes_and_reductions_reach_every_thread() -> Result<(), Error> {
    #[kernel(block = 64)]
    fn tally(output: &mut [[i64; 11]]) {
        let t = thread_index();
        let (_, argmax) = warp::reduce((t * 7 % 32, t), |a, b| if a.0 > b.0 { a } else { b });
        output[t] = [
            warp::ballot(t % 3 == 0) as i64,
            warp::all(t < 40) as i64,
            warp::any(t == 40) as i64,
            warp::sum(t as i32 - 20) as i64,
            warp::sum(t as f32 * 0.5) as i64,
            warp::min(5 - t as i64),
            warp::max(t as u32) as i64,
            argmax as i64,
            sync_threads_count(t % 5 == 0) as i64,
            sync_threads_all(t > 0) as i64,
            sync_threads_any(t == 63) as i64,
        ];
    }
    let device = device();
    let mut output = device.zeros(64)?;
    device.load(tally())?.launch(Grid::blocks(1), (&mut output,))?;
    let first = [0x4924_9249, 1, 0, -144, 248, -26, 31, 9, 13, 0, 1];
    let second = [0x9249_2492, 0, 1, 880, 760, -58, 63, 41, 13, 0, 1];
    assert_eq!(output.to_vec()?, [[first; 32], [second; 32]].concat());
    Ok(())
}
