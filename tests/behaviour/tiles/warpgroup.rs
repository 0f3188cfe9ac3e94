//! Accumulators that stay in flight round loops, through branches and beside each other.

use super::*;
use ptx_dsl::wgmma::{Accumulator, Mode};
use ptx_runtime::Grid;

const A: TileLayout<2> = TileLayout::new([64, 64]).swizzled(Swizzle::B128);
const B: TileLayout<2> = TileLayout::new([64, 32]).swizzled(Swizzle::B64);

type Arguments = (u32, &'static [bf16], &'static [bf16], &'static mut [f32]);

fn inputs() -> [Vec<i32>; 2] {
    [integers(A.shape, 1, true), integers(B.shape, 2, true)]
}

fn run(kernel: Kernel<Arguments>, number: u32) -> Vec<f32> {
    let device = device_with(Target::Sm90a);
    let [a, b] = inputs().map(|matrix| device.upload(&exactly::<bf16>(&matrix)).unwrap());
    let mut c = device.zeros::<f32>(64 * 32).unwrap();
    let kernel = device.load(kernel).unwrap();
    kernel.launch(Grid::blocks(1), (number, &a, &b, &mut c)).unwrap();
    let c = c.to_vec().unwrap();
    assert_clean(&kernel);
    c
}

/// Adds the quarter of K for each set bit of `chosen`, until no bit is left.
#[kernel(block = 128)]
fn chosen_steps(#[comptime] registers: bool, chosen: u32, a: &[bf16], b: &[bf16], c: &mut [f32]) {
    let (a, b) = (staged(A, a), staged(B, b));
    let ones = WarpgroupTile::splat([64, 32], 1.0);
    let mut sums = ones.in_flight();
    for step in 0..32usize {
        if chosen >> step == 0 {
            break;
        } else if (chosen >> step) & 1 == 0 {
            continue;
        }
        let (left, right) = (a.part([64, 16], [0, step % 4]), b.part([16, 32], [step % 4, 0]));
        if registers {
            sums.add_product(WarpgroupTile::load(left), right);
        } else {
            sums.add_product(left, right);
        }
        sums.wait_for_earlier();
    }
    show(sums.finish().zip(ones, |sum: f32, one: f32| sum - one), c);
}

#[test]
fn an_accumulator_stays_in_flight_round_a_loop_with_exits() {
    let [a, b] = inputs();
    for chosen in [0u32, 1, 0b1111, 0b110_0101, u32::MAX] {
        let times = |k: usize| (chosen >> (k / 16) & 0x1111_1111).count_ones() as i32;
        let weighted: Vec<i32> = a.iter().enumerate().map(|(at, x)| x * times(at % 64)).collect();
        let expected = exactly::<f32>(&product(&weighted, &b, [64, 32, 64]));
        for registers in [false, true] {
            assert!(run(chosen_steps(registers), chosen) == expected, "{chosen:#b} {registers}");
        }
    }
}

/// As attention does: one product's sums, clamped, are the left factor of another, and they are
/// worked on while that other is in flight.
#[kernel(block = 128)]
fn overlapped(rounds: u32, a: &[bf16], b: &[bf16], c: &mut [f32]) {
    let (a, b) = (staged(A, a), staged(B, b));
    let mut weights = WarpgroupTile::<bf16>::zeros([64, 64]);
    let mut output = WarpgroupTile::<f32>::zeros([64, 32]);
    for round in 0..rounds {
        let scores = InFlight::<f32>::product(&a, a.transposed());
        let mut sums = output.in_flight();
        sums.add_product(weights, &b);
        let clamped = scores.finish().map(|score| score.min(round as f32));
        output = sums.finish();
        weights = clamped.cast();
    }
    show(output, c);
}

#[test]
fn finishing_one_product_leaves_a_later_one_in_flight() {
    let ptx = overlapped().ptx(Target::Sm90a).unwrap();
    let waits =
        ptx.lines().filter_map(|line| line.trim().strip_prefix("wgmma.wait_group.sync.aligned"));
    assert_eq!(waits.map(str::trim).take(2).collect::<Vec<_>>(), ["1;", "0;"]);

    let [a, b] = inputs();
    let scores = product(&a, &transposed(&a, A.shape), [64, 64, 64]);
    let weights: Vec<i32> =
        scores.iter().map(|&score| (0..3).map(|top| score.min(top)).sum()).collect();
    assert!(run(overlapped(), 4) == exactly::<f32>(&product(&weights, &b, [64, 32, 64])));
}

#[kernel(block = 128)]
fn bare_instructions(keeps: u32, a: &[bf16], b: &[bf16], c: &mut [f32]) {
    let (a, b) = (staged(A, a), staged(B, b));
    let mut sums = Accumulator::<f32>::new([64, 32], [100.0; 16].as_slice());
    wgmma::fence();
    #[unroll]
    for step in 0..4usize {
        let (left, right) = (a.part([64, 16], [0, step]), b.part([16, 32], [step, 0]));
        sums.multiply(0, left, right, step > 0 || keeps != 0, Mode::Subtract);
    }
    wgmma::commit_group();
    let sums = sums.finish();
    let (row, column) = (16 * warp_index() + lane_index() / 4, 2 * (lane_index() % 4));
    #[unroll]
    for at in 0..16usize {
        c[(row + at / 2 % 2 * 8) * 32 + column + at / 4 * 8 + at % 2] = sums[at];
    }
}

#[test]
fn bare_instructions_subtract_and_choose_at_run_time_whether_to_accumulate() {
    let [a, b] = inputs();
    for keeps in [0, 1] {
        let sums: Vec<i32> =
            product(&a, &b, [64, 32, 64]).iter().map(|sum| 100 * keeps - sum).collect();
        assert!(run(bare_instructions(), keeps as u32) == exactly::<f32>(&sums));
    }
}

/// Each thread has a check of its own, which one fails, while a product is in flight.
#[kernel(block = 128)]
fn checked_in_flight(rounds: u32, a: &[bf16], b: &[bf16], c: &mut [f32]) {
    let (a, b) = (staged(A, a), staged(B, b));
    let mut sums = InFlight::<f32>::product(&a, &b);
    for round in 0..rounds as usize {
        sums.add_product(&a, &b);
        assert!(c[round * 1000 + thread_index() / 127 * 100] == 0.0);
        sums.wait_for_earlier();
    }
    sync_threads();
    show(sums.finish(), c);
}

#[test]
fn a_check_that_fails_with_a_product_in_flight_is_reported() {
    crate::support::in_child_process(|| {
        let device = device_with(Target::Sm90a);
        let [a, b] = inputs().map(|matrix| device.upload(&exactly::<bf16>(&matrix)).unwrap());
        let mut c = device.zeros::<f32>(64 * 32).unwrap();
        let kernel = device.load(checked_in_flight()).unwrap();
        kernel.launch(Grid::blocks(1), (3, &a, &b, &mut c)).unwrap();
        let error = device.synchronize().unwrap_err();
        let failure = error.check_failure().unwrap_or_else(|| panic!("{error}"));
        assert!(failure.message.ends_with("the len is 2048 but the index is 2100"), "{error}");
    });
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_serialises_none_of_them() {
    let folder = tempfile::tempdir().unwrap();
    let kernels = [
        chosen_steps(false),
        chosen_steps(true),
        overlapped(),
        bare_instructions(),
        checked_in_flight(),
    ];
    let texts = kernels.map(|kernel| kernel.ptx(Target::Sm90a));
    for ptx in texts.into_iter().chain([super::attention::attend().ptx(Target::Sm90a)]) {
        let path = folder.path().join("kernel.ptx");
        std::fs::write(&path, ptx.unwrap()).unwrap();
        let output =
            std::process::Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()))
                .args(["-v", "-arch=sm_90a", "-o"])
                .args([path.with_extension("cubin"), path])
                .output()
                .expect("ptxas should run");
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !log.contains("(C75"), "{log}");
    }
}
