//! Shapes and layouts that do not go together fail the build, at the user's line.

use super::*;

#[kernel(block = 128)]
fn mistaken(#[comptime] case: u32, map: &StoreMap<bf16, 2>) {
    let a = Tile::<bf16, 2>::new(host!(swizzled::<bf16>([64, 192])));
    let padded = Tile::<bf16, 2>::new(host!(TileLayout::new([64, 64]).padded(4)));
    let bytes = Tile::<i8, 2>::new(host!(swizzled::<i8>([64, 64])));
    let mut sums = WarpgroupTile::<f32>::zeros([64, 64]);
    match case {
        0 => sums.add_product(&a, &a),
        1 => _ = InFlight::<f32>::product(&padded, &padded),
        2 => _ = InFlight::<i32>::product(&bytes, &bytes),
        3 => _ = InFlight::<f32>::product(&bytes, bytes.transposed()),
        4 => _ = a.part([48, 64], [0, 0]),
        5 => _ = a.part([64, 96], [0, 0]),
        6 => tma::store(map, [0, 0], &padded),
        7 => tma::store(map, [0, 0], a.part([64, 32], [0, 0])),
        8 => _ = WarpTile::load(&padded),
        9 => _ = WarpgroupTile::<f32>::zeros([32, 64]),
        10 => _ = WarpTile::<u8>::zeros([16, 8]),
        11 => _ = sums.zip(sums.part([64, 32], [0, 0]), |a, b| a + b),
        12 => _ = sums.zip_rows(PerRow::splat(128, 1.0f32), |a, b| a + b),
        13 => _ = sums.part([64, 32], [0, 2]),
        14 => _ = WarpgroupTile::<f32>::zeros([128, 256]).in_flight(),
        15 => _ = a.part([32, 192], [0, 0]).as_slice(),
        _ => _ = RegisterTile::<f32, 8>::zeros([128, 8]),
    }
}
const LAST_LINE: u32 = line!() - 3;

#[test]
fn each_mistake_is_named() {
    let messages = [
        "[64, 192] and [64, 192] cannot be added to [64, 64]: pass `b.transposed()`",
        "`wgmma` reads swizzled tiles",
        "`wgmma` transposes only 16-bit elements",
        "it does not take these types together",
        "tile [64, 192] does not divide into parts of [48, 64]",
        "would straddle the swizzle of 128 bytes",
        "it must be neither padded nor transposed",
        "a part must have whole rows or panels",
        "rows and padding are multiples of 16 bytes",
        "needs a multiple of 64 rows, not 32",
        "needs a multiple of 16 columns, not 8",
        "the shapes of the tiles must be equal, but they are [64, 64] and [64, 32]",
        "the numbers of rows must be equal, but they are [128] and [64]",
        "tile [64, 64] has no part [0, 2] of shape [64, 32]",
        "takes 256 registers, but a thread has at most 255",
        "this tile has gaps in memory",
        "belongs to 1 warp or to 4, not to 8",
    ];
    let first_line = LAST_LINE + 1 - messages.len() as u32;
    for (case, message) in (0..).zip(messages) {
        let error = mistaken(case).ptx(Target::Sm90a).unwrap_err();
        assert!(error.message.contains(message), "{case}: {error}");
        assert_eq!(error.location.user_frame().line, first_line + case, "{error}");
    }
}

#[test]
fn sums_in_flight_cannot_change_places() {
    #[kernel(block = 128)]
    fn exchanging(#[comptime] waits: bool, rounds: u32, out: &mut [f32]) {
        let tile = Tile::<bf16, 2>::new(host!(swizzled::<bf16>([64, 64])));
        let mut first = InFlight::<f32>::product(&tile, &tile);
        let mut second = InFlight::<f32>::product(&tile, &tile);
        if waits {
            first.wait_for_all();
            second.wait_for_all();
        }
        for _ in 0..rounds {
            first.add_product(&tile, &tile);
            if waits {
                first.wait_for_all();
            }
            std::mem::swap(&mut first, &mut second);
        }
        show(first.finish().zip(second.finish(), |a, b| a - b), out);
    }
    let error = exchanging(false).ptx(Target::Sm90a).unwrap_err();
    assert!(error.message.starts_with("these sums would have to move"), "{error}");
    exchanging(true).ptx(Target::Sm90a).unwrap();
}
