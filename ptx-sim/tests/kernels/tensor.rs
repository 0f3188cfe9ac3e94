//! Tensor copies: shapes, swizzles and edges.

use ptx_sim::Class::*;
use ptx_sim::{TensorElement, TensorMap};

use crate::case::{Case, POISON, case};
use crate::program::map;

fn rank(coordinates: &str) -> usize {
    coordinates.split(',').count()
}

/// Loads a box of `words` to `tile + offset`, and copies it out.
fn load(coordinates: &str, offset: u32, words: u32) -> Case {
    case(&format!(
        "INIT 1;
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], {};
        @%first cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes \
            [tile+{offset}], [%map, {{{coordinates}}}], [bar];
        WAIT 0;
        ld.shared.u32 %r0, [%slot+{offset}];
        st.global.u32 [%mine], %r0;",
        4 * words,
        rank(coordinates),
    ))
    .shape(1, words)
}

/// Stores a tile of `words` that count up from 1.
fn store(coordinates: &str, words: u32) -> Case {
    case(&format!(
        "add.u32 %r0, %t, 1;
        st.shared.u32 [%slot], %r0;
        fence.proxy.async;
        bar.sync 0;
        @%first cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [%map, {{{coordinates}}}], [tile];
        cp.async.bulk.commit_group;
        cp.async.bulk.wait_group.read 0;",
        rank(coordinates),
    ))
    .shape(1, words)
}

#[test]
fn loads_of_every_rank() {
    let rows = |starts: [u32; 4]| starts.into_iter().flat_map(|start| start..start + 4);
    load("8", 0, 16).map(|at, _| map(at, &[1024], &[], &[16])).gives(8..24);
    load("4, 2", 0, 16)
        .map(|at, _| map(at, &[32, 32], &[32], &[4, 4]))
        .gives(rows([68, 100, 132, 164]));
    load("0, 1, 1", 0, 16)
        .map(|at, _| map(at, &[8, 4, 4], &[8, 32], &[4, 2, 2]))
        .gives(rows([40, 48, 72, 80]));
    load("0, 1, 0, 2", 0, 16)
        .map(|at, _| map(at, &[4, 4, 4, 4], &[4, 16, 64], &[4, 1, 2, 2]))
        .gives(rows([132, 148, 196, 212]));
    load("0, 1, 1, 1, 1", 0, 16)
        .map(|at, _| map(at, &[4, 4, 4, 4, 4], &[4, 16, 64, 256], &[4, 2, 1, 1, 2]))
        .gives(rows([340, 344, 596, 600]));
}

#[test]
fn a_load_clips_exactly_and_counts_the_zeros() {
    let small = |at, _| map(at, &[6, 2], &[8], &[8, 2]);
    load("4, 1", 0, 16).map(small).gives([12, 13].into_iter().chain([0; 14]));
    load("-4, -1", 0, 16).map(small).gives([0; 12].into_iter().chain(0..4));
    load("-400, 0", 0, 16).map(small).gives([0; 16]);
    load("400, 0", 0, 16).map(small).gives([0; 16]);
}

#[test]
fn a_store_clips_rows_but_writes_on_to_sixteen_bytes() {
    store("4, 1", 16)
        .map(|_, at| map(at, &[6, 2], &[12], &[8, 2]))
        .unchecked()
        .gives([0; 16].into_iter().chain(1..5).chain([0; 32]));
}

#[test]
fn a_store_of_five_dimensions() {
    store("0, 1, 0, 0, 0", 8)
        .map(|_, at| map(at, &[4, 2, 1, 1, 2], &[4, 8, 8, 8], &[4, 1, 1, 1, 2]))
        .gives([0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0, 5, 6, 7, 8, 0]);
}

fn swizzled<const BYTES: u8>(address: u64) -> TensorMap {
    let words = u64::from(BYTES / 4);
    TensorMap { swizzle_bytes: BYTES, ..map(address, &[words, 8], &[words], &[words as u16, 8]) }
}

/// Eight rows of `words`, in which chunk `c` of row `r` has moved to `c ^ pattern(r)`.
fn permuted(words: u32, pattern: fn(u32) -> u32) -> impl Iterator<Item = u32> {
    (0..8 * words).map(move |word| word ^ (4 * pattern(word / words)))
}

#[test]
fn swizzles_permute_chunks() {
    load("0, 0", 0, 64).map(|at, _| swizzled::<32>(at)).gives(permuted(8, |r| r / 4 % 2));
    load("0, 0", 0, 128).map(|at, _| swizzled::<64>(at)).gives(permuted(16, |r| r / 2 % 4));
    load("0, 0", 0, 256).map(|at, _| swizzled::<128>(at)).gives(permuted(32, |r| r));
    store("0, 0", 256).map(|_, at| swizzled::<128>(at)).gives(permuted(32, |r| r).map(|w| w + 1));
}

#[test]
fn a_swizzle_follows_the_absolute_address() {
    load("0, 0", 128, 256)
        .unchecked()
        .map(|at, _| swizzled::<128>(at))
        .gives(permuted(32, |r| (r + 1) % 8));
}

#[test]
fn broken_rules_fault() {
    let square = |at, _| map(at, &[32, 32], &[32], &[4, 4]);
    load("6, 0", 0, 16).map(square).faults(InvalidCopy, "inner coordinate 6 is 24 bytes");
    load("0, 0", 64, 16)
        .map(square)
        .faults(Misaligned, "aligned to 128 bytes, but is at 64 mod 128");
    load("0, 0", 4096, 16).map(square).faults(OutOfBounds, "out of bounds");
    load("0", 0, 16).map(square).faults(InvalidCopy, "rank 2");
    store("0, -1", 16).map(square).faults(InvalidCopy, "negative coordinates");
    load("0, 0", 0, 16).faults(InvalidCopy, "does not point at a tensor map");
    load("0, 0", 0, 16).map(|at, _| map(at, &[5, 5], &[5], &[4, 4])).faults(InvalidCopy, "strides");
    load("0, 30", 0, 16)
        .map(|at, _| map(at, &[32, 64], &[32], &[4, 4]))
        .faults(OutOfBounds, "out of bounds");
}

#[test]
fn rows_narrower_than_the_swizzle_take_its_whole_width() {
    let mut narrow = load("0, 0", 0, 16)
        .map(|at, _| TensorMap { swizzle_bytes: 64, ..map(at, &[8, 2], &[8], &[8, 2]) });
    narrow.threads = 24;
    narrow.unchecked().gives((0..8).chain([POISON; 8]).chain(8..16));
}

#[test]
fn a_load_skips_rows_fills_with_nan_and_rounds_to_tf32() {
    let strided =
        |at, _| TensorMap { element_strides: [2, 3, 1, 1, 1], ..map(at, &[4, 9], &[4], &[4, 7]) };
    load("0, -1", 0, 12).map(strided).gives([0; 4].into_iter().chain(8..12).chain(20..24));
    let floats = |at, _| TensorMap {
        fills_nan: true,
        ..TensorMap::tiled(at, TensorElement::F32, &[3], &[], &[4])
    };
    load("0", 0, 4).map(floats).gives([0, 1, 2, 0x7ff7_7ff7]);

    let mut rounded =
        load("0", 0, 4).map(|at, _| TensorMap::tiled(at, TensorElement::Tf32, &[4], &[], &[4]));
    let words = "{0x3f801000, 0x3f803000, 0x7f800001, 0x7f7fffff}";
    rounded
        .body
        .insert_str(0, &format!("@%first st.global.v4.u32 [%in], {words}; fence.proxy.async; "));
    rounded.gives([0x3f80_0000, 0x3f80_4000, 0x7fff_e000, 0x7f80_0000]);
}

/// Ten pixels of two images that are 5 wide and 4 high, with steps of 3 and 2.
fn images(address: u64, _: u64) -> TensorMap {
    TensorMap {
        element_strides: [1, 3, 2, 1, 1],
        im2col: Some([[-1, -2, 0], [-1, 0, 0]]),
        ..map(address, &[4, 5, 4, 2], &[4, 20, 80], &[4, 10])
    }
}

fn load_pixels(coordinates: &str, offsets: &str) -> Case {
    let mut pixels = load(coordinates, 0, 40);
    pixels.body = pixels.body.replace(".global.mbarrier", ".global.im2col.mbarrier");
    pixels.body = pixels.body.replace("}], [bar]", &format!("}}], [bar], {{{offsets}}}"));
    pixels.map(images)
}

#[test]
fn im2col_starts_each_row_and_image_at_the_lower_corner() {
    let pixels = [12, 0, 0, 0, 0, 25, 28, 35, 38, 0];
    let words =
        |pixel: u32| [0, 1, 2, 3].map(|channel| if pixel == 0 { 0 } else { 4 * pixel + channel });
    load_pixels("0, 1, 1, 0", "1, 1").gives(pixels.into_iter().flat_map(words));
}

#[test]
fn broken_rules_of_im2col_fault() {
    load_pixels("0, 4, 0, 0", "0, 0")
        .faults(InvalidCopy, "width 4, but the map's corners allow -1..=3");
    load_pixels("0, 0, 0, 0", "257, 0").faults(InvalidCopy, "do not fit 8 bits");
    load("0, 0, 0, 0", 0, 40).map(images).faults(InvalidCopy, "its tensor map is for im2col");
    let mut padded = store("0, 0, 0, 0", 40).map(images);
    padded.body = padded.body.replace(".bulk_group", ".im2col_no_offs.bulk_group");
    padded.faults(InvalidCopy, "reach outside the tensor's width");
}
