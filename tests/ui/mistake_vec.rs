use ptx_dsl::prelude::*;

#[kernel(block = 32)]
fn k(n: u32, x: &[f32], y: &mut [f32]) {
    let i = global_index();
    let mut values = Vec::new();
    values.push(x[i]);
    y[n as usize] = values[0];
}

fn main() {}
