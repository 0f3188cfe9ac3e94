//! Tracking `cp.async` copies with an mbarrier, using nothing newer than sm_80.
//!
//! What `arrive` returns is opaque. Taking a parity from one of its bits makes the wait end early or
//! never, so here it is a `Token` with no bits to look at.

use cp_async::Size;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error, Grid};

const THREADS: usize = 32;
const FLOATS: usize = 512;

#[kernel(block = THREADS)]
fn copy_through_shared(input: &[f32], output: &mut [f32]) {
    let staging = shared::<[f32; FLOATS]>();
    let landed = Mbarrier::new();
    let t = thread_index();
    if t == 0 {
        // One arrival for each thread's copies, and thread 0's own.
        landed.init(THREADS + 1);
    }
    sync_threads();

    #[unroll]
    for chunk in 0..FLOATS / (4 * THREADS) {
        let start = 4 * (chunk * THREADS + t);
        cp_async::copy(&mut staging[start..], &input[start..], Size::Cg16);
    }
    cp_async::arrive_noinc(landed);

    if t == 0 {
        let token = landed.arrive();
        landed.wait(token);
    }
    sync_threads();

    for i in (t..FLOATS).step_by(THREADS) {
        output[i] = staging[i];
    }
}

fn main() -> Result<(), Error> {
    let device = Device::cuda_or_simulator()?;
    let values: Vec<f32> = (0..FLOATS).map(|index| index as f32 + 0.5).collect();
    let input = device.upload(&values)?;
    let mut output = device.zeros::<f32>(FLOATS)?;
    let kernel = device.load_for(Target::Sm80, copy_through_shared())?;
    kernel.launch(Grid::blocks(1), (&input, &mut output))?;
    assert_eq!(output.to_vec()?, values);
    println!("Copied {FLOATS} floats with sm_80 code on {}.", device.name());
    Ok(())
}

#[test]
fn generated_ptx() {
    insta::assert_snapshot!(copy_through_shared().ptx(Target::Sm80).unwrap());
}
