use ptx_dsl::prelude::*;

#[device]
fn square(x: f32) -> f32 {
    x * x
}

fn main() {
    square(2.0);
}
