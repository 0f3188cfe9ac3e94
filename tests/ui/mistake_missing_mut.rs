use ptx_dsl::prelude::*;

#[kernel(block = 32)]
fn k(n: u32, x: &[f32], y: &mut [f32]) {
    let i = global_index();
    let sum = 0.0;
    for k in 0..n as usize {
        sum += x[k];
    }
    y[i] = sum;
}

fn main() {}
