use ptx_dsl::prelude::*;

#[kernel(block = 32)]
fn iterator(y: &mut [u32]) {
    let mut numbers = host!((0u32..).map(|n| n * 2));
    if y[0] == 0 {
        y[1] = host!(numbers.next().unwrap());
    }
}

#[kernel(block = 32)]
fn cell(y: &mut [u32]) {
    let counter = host!(std::cell::Cell::new(0));
    for _ in 0..y.len() {
        host!(counter.set(1));
    }
}

#[kernel(block = 32)]
fn chosen(y: &mut [u32]) {
    let _ = if y[0] == 0 { Swizzle::B32 } else { Swizzle::B64 };
}

#[kernel(block = 32)]
fn unmarked_ptx() {
    ptx!("trap;");
}

fn main() {}
