use ptx_dsl::prelude::*;

#[device]
fn reads_late(consumer: &mut Consumer<'_, &mut [u32]>) -> u32 {
    let stage = consumer.wait();
    consumer.release(stage);
    stage[0]
}

#[device]
fn keeps_a_reference(consumer: &mut Consumer<'_, &mut [u32]>) -> u32 {
    let stage = consumer.wait();
    let half = &stage[..16];
    consumer.release_later(stage);
    half[0]
}

#[device]
fn releases_twice(consumer: &mut Consumer<'_, &mut [u32]>) {
    let stage = consumer.wait();
    consumer.release(stage);
    consumer.release(stage);
}

#[device]
fn fills_after_finishing(mut producer: Producer<'_, &mut [u32]>) {
    producer.finish();
    producer.fill(|_, stage| stage[0] = 1);
}

fn main() {}
