//! Mistakes that the build names. Those that rustc names are in `tests/ui`.

use ptx_dsl::prelude::*;

/// The message, and the line of this file that it points at.
#[track_caller]
fn assert_refused<P>(kernel: &Kernel<P>, message: &str, line: &str) {
    let error = kernel.ptx(Target::Sm90a).expect_err("the build should fail");
    assert!(error.message.contains(message), "{error}");
    let number = error.location.user_frame().line as usize;
    let text = include_str!("refusals.rs").lines().nth(number - 1).unwrap();
    assert!(text.contains(line), "{error}\npoints at: {text}");
}

const TILE: TileLayout<1> = TileLayout::new([32]);

#[test]
fn a_stage_is_neither_forgotten_nor_touched_after_its_release() {
    #[kernel(block = 32)]
    fn consume(#[comptime] mistake: u32, steps: u32, output: &mut [u32]) {
        let all = Role::block();
        let ring = Ring::new(2, Feed::Threads, all, all, || Tile::<u32, 1>::new(TILE));
        let other = Ring::new(2, Feed::Threads, all, all, || Tile::<u32, 1>::new(TILE));
        let (mut consumer, stranger) = (ring.consumer(), other.consumer());
        for step in 0..steps {
            let stage = consumer.wait();
            let copy = *stage;
            if mistake == 1 && step == 3 {
                continue;
            }
            if mistake == 2 && step == 3 {
                return;
            }
            output[0] = copy[[0]];
            consumer.release_later(stage);
            if mistake == 3 {
                output[1] = copy[[thread_index()]];
            }
            if mistake == 4 {
                stranger.release(consumer.wait());
            }
        }
        if mistake != 5 {
            consumer.release_kept();
        }
    }
    consume(0).ptx(Target::Sm90a).unwrap();
    assert_refused(&consume(1), "not released on every path", "let stage = consumer.wait()");
    assert_refused(&consume(2), "not released on every path", "let stage = consumer.wait()");
    assert_refused(&consume(3), "uses a stage after its release", "output[1] =");
    assert_refused(&consume(4), "belongs to another ring", "stranger.release");
    assert_refused(&consume(5), "call `release_kept()`", "release_later");
}

#[test]
fn a_stage_is_not_released_while_a_product_reads_it() {
    const FACTOR: TileLayout<2> = TileLayout::new([64, 64]).swizzled(Swizzle::B128);

    #[kernel(block = 128)]
    fn multiply(#[comptime] mistake: u32, steps: usize) {
        let all = Role::block();
        let ring = Ring::new(2, Feed::Tma, all, all, || Tile::<f16, 2>::new(FACTOR));
        let (mut consumer, mut sum) =
            (ring.consumer(), WarpgroupTile::<f32>::zeros([64, 64]).in_flight());
        for _ in 0..steps {
            let stage = consumer.wait();
            sum.add_product(&*stage, &stage);
            if mistake != 1 {
                sum.wait_for_earlier();
            }
            consumer.release_later(stage);
        }
        if mistake != 2 {
            sum.wait_for_all();
        }
        consumer.release_kept();
        _ = sum.finish();
    }

    #[kernel(block = 128)]
    fn at_once(#[comptime] spare_stages: usize, #[comptime] prefetches: bool, steps: usize) {
        let (all, tile) = (Role::block(), || Tile::<f16, 2>::new(FACTOR));
        let mut sum = WarpgroupTile::<f32>::zeros([64, 64]).in_flight();
        if prefetches {
            let mut ring = PrefetchRing::new(2 + spare_stages, 1, Feed::Threads, tile);
            sum = ring.fold(steps, sum, |_, _, _| (), |sum, stage, _| overlapped(sum, stage));
        } else {
            let ring = Ring::new(2, Feed::Tma, all, all, tile);
            let mut consumer = ring.consumer();
            let stage = consumer.wait();
            sum = overlapped(sum, &stage);
            consumer.release(stage);
        }
        _ = sum.finish();
    }

    #[device]
    fn overlapped(mut sum: InFlight<f32>, tile: &Tile<f16, 2>) -> InFlight<f32> {
        sum.add_product(tile, tile);
        sum.wait_for_earlier();
        sum
    }

    let message = "a `wgmma` may still be reading the stage";
    multiply(0).ptx(Target::Sm90a).unwrap();
    assert_refused(&multiply(1), message, "consumer.release_later(stage)");
    assert_refused(&multiply(2), message, "consumer.release_kept()");
    assert_refused(&at_once(0, false), message, "consumer.release(stage)");
    assert_refused(&at_once(0, true), message, "ring.fold");
    at_once(1, true).ptx(Target::Sm90a).unwrap();
}

#[test]
fn the_ends_of_a_ring_are_made_once_in_their_roles_and_finished() {
    #[kernel(block = 64)]
    fn produce(#[comptime] mistake: u32, rounds: u32) {
        let (loader, user) = (Role::warps(1), Role::warps(1));
        let ring = Ring::new(2, Feed::Tma, loader, user, || Tile::<u32, 1>::new(TILE));
        match mistake {
            0 => loader.run(|| _ = ring.producer()),
            1 => user.run(|| ring.producer().finish()),
            2 => _ = ring.consumer(),
            3 => user.run(|| (0..rounds).for_each(|_| _ = ring.consumer())),
            4 => user.run(|| _ = (ring.consumer(), ring.consumer())),
            _ => (0..rounds).for_each(|_| _ = Ring::new(1, Feed::Tma, loader, user, || ())),
        }
    }
    assert_refused(&produce(0), "can end without `finish()`", "0 =>");
    assert_refused(&produce(1), "producer is for the threads of warps 0..1", "1 =>");
    assert_refused(&produce(2), "consumer is for the threads of warps 1..2", "2 =>");
    assert_refused(&produce(3), "would start again from the first stage", "3 =>");
    assert_refused(&produce(4), "would start again from the first stage", "4 =>");
    assert_refused(&produce(5), "a ring is made once", "_ =>");
}

#[test]
fn stages_must_fit_and_be_made_by_their_closure() {
    #[kernel(block = 32)]
    fn allocate(#[comptime] mistake: u32, data: &[u8]) {
        let outer = Tile::<u32, 1>::new(TILE);
        let bytes = || shared_slice::<u8>(60_000);
        match mistake {
            0 => _ = PrefetchRing::new(4, 1, Feed::Threads, bytes),
            1 => _ = PrefetchRing::new(2, 1, Feed::Threads, || outer),
            2 => _ = PrefetchRing::new(2, 1, Feed::Threads, || data),
            3 => _ = PrefetchRing::new(2, 2, Feed::Threads, bytes),
            4 => _ = Ring::new(0, Feed::Threads, Role::block(), Role::block(), bytes),
            _ => {
                let mut ring = PrefetchRing::new(2, 1, Feed::Threads, bytes);
                ring.fold(1, (), |fill, stage, _| fill.load_slice(stage, data), |(), _, _| ());
            }
        }
    }
    assert_refused(&allocate(0), "4 stages of 60032 bytes bring shared memory to", "");
    assert_refused(&allocate(1), "whole allocations that its closure makes", "1 =>");
    assert_refused(&allocate(2), "whole allocations that its closure makes", "2 =>");
    assert_refused(&allocate(3), "is in 1..2, not 2", "3 =>");
    assert_refused(&allocate(4), "at least one stage", "4 =>");
    assert_refused(&allocate(5), "needs `Feed::Tma`", "fill.load_slice");
}

#[test]
fn threads_and_registers_must_add_up() {
    #[kernel(block = 384)]
    fn budget(#[comptime] warps: usize, #[comptime] count: usize, #[comptime] runs: bool) {
        let few = Role::warpgroups(1).registers(40);
        let many = Role::warps(warps).registers(count);
        many.run(|| ());
        if runs {
            few.run(|| ());
        }
    }
    budget(8, 232, true).ptx(Target::Sm90a).unwrap();
    let sum = "128 x 40 + 256 x 240 = 66560 registers, but the block starts with 384 x 168 = 64512";
    assert_refused(&budget(8, 240, true), sum, "let many");
    assert_refused(&budget(8, 100, true), "multiple of 8 from 24 to 256, not 100", "let many");
    assert_refused(&budget(8, 232, false), "never runs", "let few");
    assert_refused(&budget(4, 232, true), "have 256 threads, but the block has 384", "let many");
    assert_refused(&budget(12, 64, true), "have 512 threads, but the block has 384", "let many");
    assert_refused(&budget(7, 64, true), "must be whole warpgroups", "let many");
}

#[test]
fn a_role_keeps_to_its_own_threads() {
    #[kernel(block = 128)]
    fn stray(#[comptime] mistake: u32) {
        let (first, second) = (Role::warps(2), Role::warps(2));
        first.run(|| match mistake {
            0 => sync_threads(),
            1 => _ = sync_threads_any(true),
            2 => first.and(second).sync(),
            3 => _ = second.thread_index(),
            _ => second.run(|| ()),
        });
    }
    assert_refused(&stray(0), "use the role's `sync()`", "0 =>");
    assert_refused(&stray(1), "use the role's `sync()`", "1 =>");
    stray(2).ptx(Target::Sm80).unwrap();
    assert_refused(&stray(3), "call it inside that role's `run`", "3 =>");
    assert_refused(&stray(4), "never get here", "_ =>");
}

#[test]
fn named_barriers_are_counted() {
    #[kernel(block = 128)]
    fn take(#[comptime] count: usize, #[comptime] threads: usize) {
        NamedBarrier::new(threads).sync();
        NamedBarriers::new(count, 128)[count - 1].sync();
    }
    assert!(take(14, 128).ptx(Target::Sm80).unwrap().contains(" 15, 128;"));
    assert_refused(&take(15, 128), "1 are taken, so there is no room for 15", "NamedBarriers::new");
    for threads in [0, 48, 160] {
        assert_refused(
            &take(1, threads),
            "multiple of 32 threads from 32 to 128",
            "NamedBarrier::new",
        );
    }
}
