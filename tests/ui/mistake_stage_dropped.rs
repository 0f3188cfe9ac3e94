#![deny(unused_must_use)]

use ptx_dsl::prelude::*;

#[device]
fn forgets(consumer: &mut Consumer<'_, &mut [u32]>) {
    consumer.wait();
}

fn main() {}
