//! The four families of asynchronous instructions.

mod bulk;
mod cp_async;
mod hints;
mod im2col;
mod map_arrays;
mod mbarrier;
mod reductions;
mod tma;
mod tma_rules;

use crate::support::hopper;
use ptx_dsl::prelude::*;
use ptx_runtime::{Device, Error};

/// The test's device with its own target, and with sm_80.
fn both_generations() -> [(Device, Target); 2] {
    let device = crate::support::device();
    [(device.clone(), device.target()), (device, Target::Sm80)]
}

#[track_caller]
fn assert_check_failed<T: std::fmt::Debug>(result: Result<T, Error>, message: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.check_failure().unwrap_or_else(|| panic!("{error}")).message, message);
}

#[test]
fn an_instruction_that_the_target_lacks_is_refused_with_its_alternative() {
    #[kernel(block = 32)]
    fn uses(#[comptime] case: u32, data: &mut [u32], map: &LoadMap<u32, 1>) {
        let (mut tile, barrier) =
            (Tile::<u32, 1>::new(host!(TileLayout::new([4]))), Mbarrier::new());
        match case {
            0 => ptx_dsl::bulk::load(tile.as_mut_slice(), &data[..4], barrier),
            1 => ptx_dsl::bulk::store(&mut data[..4], tile.as_slice()),
            2 => ptx_dsl::tma::load(&mut tile, map, [0], barrier),
            3 => fence::proxy_async_shared(),
            4 => barrier.expect_tx(16),
            _ => _ = barrier.arrive_many(2),
        }
    }
    let first_line = line!() - 8;
    let alternatives = [
        "load with `cp.async`",
        "ordinary stores",
        "load with `cp.async`",
        "leave it out",
        "cp.async.mbarrier.arrive",
        "once for each",
    ];
    for (case, alternative) in (0..).zip(alternatives) {
        let error = uses(case).ptx(Target::Sm86).unwrap_err();
        assert_eq!(error.location.user_frame().line, first_line + case, "{error}");
        assert!(error.message.contains("needs sm_90, but the target is sm_86"), "{error}");
        assert!(error.message.contains(alternative), "{error}");
        uses(case).ptx(Target::Sm90).unwrap();
    }
}
