use ptx_dsl::prelude::*;

#[kernel]
fn no_block() {}

#[kernel(block = 32, threads = 4)]
fn unknown_option() {}

#[kernel(block = 32)]
fn returns(x: &[f32]) -> f32 {
    x[0]
}

fn main() {}
