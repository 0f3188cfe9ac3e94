use ptx_dsl::prelude::*;

fn square(x: f32) -> f32 {
    x * x
}

#[kernel(block = 32)]
fn k(y: &mut [f32]) {
    y[0] = square(y[1]);
}

fn main() {}
