//! Runs each program of a batch on the host and on the device that `PTX_DEVICE` chooses.

use ptx_dsl::prelude::*;
use ptx_dsl::{Array, Slice, Val};
use ptx_runtime::{Device, Grid};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

const LANES: usize = 64;
/// The elements of memory that each lane owns. A program sees 8 to 11 of them.
const STRIDE: usize = 12;

type Row = [u8; 3];
type Host = fn(u32, u32, u32, &mut [u32], &mut [Row]) -> Option<u32>;
type Staged = fn(
    Val<u32>,
    Val<u32>,
    Val<u32>,
    &mut Slice<Val<u32>>,
    &mut Slice<Array<Val<u8>, 3>>,
) -> ptx_dsl::__private::Option<Val<u32>>;

/// A result of `[0, 0]` is a lane that failed a check.
#[kernel(block = LANES)]
fn apply(
    #[comptime] program: Staged,
    #[comptime] is_constant: bool,
    inputs: &[[u32; 3]],
    words: &mut [u32],
    rows: &mut [[u8; 3]],
    results: &mut [[u32; 2]],
) {
    let lane = thread_index();
    let [h, a, b] = if is_constant { [inputs[lane][0], 5, 2] } else { inputs[lane] };
    let own = lane * STRIDE..lane * STRIDE + 8 + lane % 4;
    let result = program(h, a, b, &mut words[own], &mut rows[own]);
    results[lane] = [1 + result.is_some() as u32, result.unwrap_or(0)];
}

/// Small numbers, edge values and noise.
fn input(seed: u64, index: usize) -> u32 {
    let noise = (seed << 20 | index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let noise = (noise ^ noise >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (noise >> 32) as u32;
    match noise >> 24 & 7 {
        0..3 => value % 10,
        3 => [u32::MAX, 1 << 31, u32::MAX >> 1, 128, 255, 32_768, 65_535][value as usize % 7],
        _ => value,
    }
}

#[derive(Clone, PartialEq)]
struct State {
    words: Vec<u32>,
    rows: Vec<Row>,
    results: Vec<[u32; 2]>,
}

impl State {
    fn new(seed: u64) -> Self {
        let words: Vec<u32> = (0..LANES * STRIDE).map(|index| input(seed, 1000 + index)).collect();
        let rows = words.iter().rev().map(|word| [0, 3, 8].map(|by| (word >> by) as u8)).collect();
        Self { words, rows, results: vec![[0; 2]; LANES] }
    }

    fn lane(&self, lane: usize) -> String {
        let own = lane * STRIDE..(lane + 1) * STRIDE;
        format!("{:?} {:?} {:?}", self.results[lane], &self.words[own.clone()], &self.rows[own])
    }

    fn run_on_host(&mut self, program: Host, inputs: &[[u32; 3]]) {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(|_| ()));
        for (lane, &[h, a, b]) in inputs.iter().enumerate() {
            let own = lane * STRIDE..lane * STRIDE + 8 + lane % 4;
            let run = || program(h, a, b, &mut self.words[own.clone()], &mut self.rows[own]);
            if let Ok(result) = panic::catch_unwind(AssertUnwindSafe(run)) {
                self.results[lane] = [1 + u32::from(result.is_some()), result.unwrap_or(0)];
            }
        }
        panic::set_hook(hook);
    }

    /// Gives the lane that reported a failed check, if one did.
    fn run_on_device(
        &mut self,
        program: Staged,
        is_constant: bool,
        inputs: &[[u32; 3]],
    ) -> Result<Option<usize>, ptx_runtime::Error> {
        let device = Device::cuda_or_simulator()?;
        let (mut words, mut rows) = (device.upload(&self.words)?, device.upload(&self.rows)?);
        let (inputs, mut results) = (device.upload(inputs)?, device.upload(&self.results)?);
        let kernel = device.load(apply(program, is_constant))?;
        kernel.launch(Grid::blocks(1), (&inputs, &mut words, &mut rows, &mut results))?;
        let reported = match results.to_vec() {
            Ok(_) => None,
            Err(error) => Some(error.check_failure().ok_or(error.clone())?.thread[0] as usize),
        };
        *self = Self { words: words.to_vec()?, rows: rows.to_vec()?, results: results.to_vec()? };
        Ok(reported)
    }
}

/// Gives the number of lanes that ran to their end. With `is_constant`, two inputs are constants,
/// so that some conditions fold.
pub fn compare(seed: u64, host: Host, staged: Staged, is_constant: bool) -> Result<usize, String> {
    let lane_inputs = |lane: usize| {
        let [h, a, b] = [0, 1, 2].map(|index| input(seed, 3 * lane + index));
        if is_constant { [h, 5, 2] } else { [h, a, b] }
    };
    let inputs: Vec<[u32; 3]> = (0..LANES).map(lane_inputs).collect();
    let mut expected = State::new(seed);
    let mut found = expected.clone();
    expected.run_on_host(host, &inputs);
    let run = AssertUnwindSafe(|| found.run_on_device(staged, is_constant, &inputs));
    let reported = panic::catch_unwind(run).or(Err("panic"))?.map_err(|error| match error {
        ptx_runtime::Error::Build(error) => format!("refused: {error}"),
        error => format!("error: {error}"),
    })?;
    let differs = |&lane: &usize| expected.lane(lane) != found.lane(lane);
    if let Some(lane) = (expected != found).then(|| (0..LANES).find(differs)).flatten() {
        let (inputs, expected, found) = (inputs[lane], expected.lane(lane), found.lane(lane));
        return Err(format!("mismatch: lane {lane}, {inputs:?}: host {expected}, device {found}"));
    }
    let failed: Vec<usize> = (0..LANES).filter(|&lane| expected.results[lane][0] == 0).collect();
    if reported.map_or(failed.is_empty(), |lane| failed.contains(&lane)) {
        Ok(LANES - failed.len())
    } else {
        Err(format!("mismatch: lanes {failed:?} panic, but the device reports {reported:?}"))
    }
}

/// Prints a line for each program that fails, and a summary.
pub fn main(programs: &[(u64, Host, Staged)]) -> ExitCode {
    // A GPU's context lives while any device does.
    let _device = Device::cuda_or_simulator().expect("the device should open");
    let (mut agreed, mut finished) = (0, 0);
    for &(seed, host, staged) in programs {
        let outcome = compare(seed, host, staged, seed % 4 == 0);
        match outcome {
            Ok(lanes) => (agreed, finished) = (agreed + 1, finished + lanes),
            Err(reason) => println!("seed {seed}: {}", reason.replace('\n', " ")),
        }
    }
    let (count, share) = (programs.len(), 100 * finished / (LANES * agreed).max(1));
    println!("{agreed} of {count} programs agree; {share}% of their lanes do not panic");
    if agreed == count { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
