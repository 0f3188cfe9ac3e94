use ptx_dsl::prelude::*;

#[device]
enum Mode {
    Fast,
    Exact,
    Slow,
}

#[device]
fn cost(mode: Mode) -> u32 {
    match mode {
        Mode::Fast => 1,
        Mode::Slow => 2,
    }
}

fn main() {}
