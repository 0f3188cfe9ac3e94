//! Two questions about bank conflicts, answered from the addresses alone and with no GPU.
//!
//! Do 16-byte `cp.async` copies conflict? No: four wavefronts are the fewest that 512 bytes can take.
//! They cost more only when eight lanes straddle a 128-byte line, and shared arrays start on one.
//!
//! Do two lanes that store `f16`s to one word conflict? No, however much shared memory there is.

use cp_async::Size;
use ptx_dsl::prelude::*;
use ptx_runtime::{BankReport, Device, Error, Grid};

const LANES: usize = 32;
const WORDS: usize = 512;
const ROWS: usize = 16;

/// The copy starts `shift` elements into the shared array.
#[kernel(block = LANES)]
fn stage(input: &[i32], output: &mut [i32], #[comptime] shift: usize) {
    let staging = shared_slice::<i32>(WORDS + shift);
    #[unroll]
    for chunk in 0..WORDS / (4 * LANES) {
        let start = 4 * (chunk * LANES + thread_index());
        cp_async::copy(&mut staging[start + shift..], &input[start..], Size::Cg16);
    }
    cp_async::wait_all();
    sync_threads();
    for i in (thread_index()..WORDS).step_by(LANES) {
        output[i] = staging[i + shift];
    }
}

/// Turns a tile upside down. Its allocation has `spare` elements that nothing uses.
#[kernel(block = (LANES, ROWS / 2))]
fn flip(input: &[f16], output: &mut [f16], #[comptime] spare: usize) {
    let tile = shared_slice::<f16>(ROWS * LANES + spare);
    let (column, top) = (thread_index(), thread_index_y());
    for row in [top, top + ROWS / 2] {
        tile[row * LANES + column] = input[row * LANES + column];
    }
    sync_threads();
    for row in [top, top + ROWS / 2] {
        output[row * LANES + column] = tile[(ROWS - 1 - row) * LANES + column];
    }
}

/// `skip` and `shift` are the elements by which the source and the destination miss a line's start.
fn copy_costs(device: &Device, skip: usize, shift: usize) -> Result<BankReport, Error> {
    let values: Vec<i32> = (0..).take(skip + WORDS).collect();
    let (input, mut output) = (device.upload(&values)?, device.zeros::<i32>(WORDS)?);
    let kernel = device.load(stage(shift))?;
    kernel.launch(Grid::blocks(1), (input.slice(skip..)?, &mut output))?;
    assert_eq!(output.to_vec()?, values[skip..]);
    Ok(kernel.report().expect("a simulator reports each launch").banks)
}

fn flip_costs(device: &Device, spare: usize) -> Result<BankReport, Error> {
    let values: Vec<f16> = (0..ROWS * LANES).map(|index| f16::from_f32(index as f32)).collect();
    let (input, mut output) = (device.upload(&values)?, device.zeros::<f16>(values.len())?);
    let kernel = device.load(flip(spare))?;
    kernel.launch(Grid::blocks(1), (&input, &mut output))?;
    assert_eq!(output.to_vec()?, Vec::from_iter(values.rchunks(LANES).flatten().copied()));
    Ok(kernel.report().expect("a simulator reports each launch").banks)
}

/// The executions and wavefronts of the first source line that touches shared memory.
fn first_line(banks: &BankReport) -> (u64, u64) {
    (banks.shared()[0].executions, banks.shared()[0].wavefronts)
}

fn main() -> Result<(), Error> {
    let device = Device::simulator(Target::Sm90a);

    let aligned = copy_costs(&device, 0, 0)?;
    println!("== 16-byte copies\n\n{aligned}\n");
    aligned.assert_no_conflicts();
    assert_eq!(first_line(&aligned), (4, 4 * 4));

    for (title, skip, shift, each) in
        [("From 32 bytes into a line", 8, 0, 8), ("To 16 bytes into a line", 0, 4, 12)]
    {
        let straddling = copy_costs(&device, skip, shift)?;
        println!("== {title}\n\n{straddling}\n");
        assert_eq!(first_line(&straddling), (4, 4 * each));
    }

    let (tight, roomy) = (flip_costs(&device, 0)?, flip_costs(&device, 20_000)?);
    println!("== Stores of f16, with 40,000 unused bytes or without\n\n{roomy}");
    for banks in [tight, roomy] {
        banks.assert_no_conflicts();
        assert_eq!(first_line(&banks), (16, 16));
    }
    Ok(())
}

#[test]
fn generated_ptx() {
    insta::assert_snapshot!("stage", stage(0).ptx(Target::Sm80).unwrap());
    insta::assert_snapshot!("flip", flip(0).ptx(Target::Sm80).unwrap());
}
