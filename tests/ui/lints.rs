use ptx_dsl::prelude::*;

#[deny(unused)]
#[kernel(block = 32)]
fn k(ignored: u32, y: &mut [f32]) {
    let unused = 1.0;
    let mut never_changed = 2.0;
    let mut overwritten = 3.0;
    overwritten = 4.0;
    if let Some(found) = y.get(1) {
        y[0] = never_changed + overwritten;
    }
    for round in 0..4 {
        never_changed.max(1.0);
    }
    return;
    y[0] = 1.0;
}

#[deny(unused)]
#[kernel(block = threads)]
fn sized(#[comptime] threads: usize, #[comptime] spare: usize) {}

fn main() {
    k();
    sized(32, 0);
}
