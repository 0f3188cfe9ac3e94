//! Products of every type, in every orientation, on both tensor-core paths.

use super::*;
use ptx_dsl::{Factor, Sum};
use ptx_runtime::Grid;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Path {
    Warp,
    WarpFromRegisters,
    FourWarps,
    Warpgroup,
    WarpgroupFromRegisters,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    path: Path,
    /// M, N and K.
    shape: [usize; 3],
    /// Whether A and B are stored as their transposes.
    flipped: [bool; 2],
}

impl Case {
    fn threads(self) -> usize {
        if matches!(self.path, Path::Warp | Path::WarpFromRegisters) { 32 } else { 128 }
    }

    fn stored(self, side: usize) -> [usize; 2] {
        let [m, n, k] = self.shape;
        let [rows, columns] = [[m, k], [k, n]][side];
        if self.flipped[side] { [columns, rows] } else { [rows, columns] }
    }
}

/// `c += a * b`.
#[kernel(block = case.threads())]
fn multiply<A: Factor, B: Factor, D: Sum>(
    #[comptime] case: Case,
    #[comptime] layouts: [TileLayout<2>; 2],
    a: &[A],
    b: &[B],
    c: &mut [D],
) {
    let a = oriented(staged(host!(layouts[0]), a), host!(case.flipped[0]));
    let b = oriented(staged(host!(layouts[1]), b), host!(case.flipped[1]));
    let [m, n, _] = case.shape;
    if case.threads() == 32 {
        let mut sums = WarpTile::from_fn([m, n], |[row, column]| c[row * n + column]);
        if case.path == Path::Warp {
            sums.add_product(&a, &b);
        } else {
            sums.add_product(WarpTile::load(&a), TransposedTile::load(&b));
        }
        show(sums, c);
    } else {
        let mut sums = WarpgroupTile::from_fn([m, n], |[row, column]| c[row * n + column]);
        if case.path == Path::FourWarps {
            sums.add_product(&a, &b);
        } else {
            let mut running = sums.in_flight();
            if case.path == Path::Warpgroup {
                running.add_product(&a, &b);
            } else {
                running.add_product(WarpgroupTile::load(&a), &b);
            }
            sums = running.finish();
        }
        show(sums, c);
    }
}

/// Runs the case for these types of A, B and the sums, and gives the kernel.
macro_rules! check {
    ($a:ty, $b:ty, $d:ty, $case:expr) => {{
        let case: Case = $case;
        let target = match case.path {
            Path::Warpgroup | Path::WarpgroupFromRegisters => Target::Sm90a,
            _ if size_of::<$a>() == 1 => Target::Sm89,
            _ => Target::Sm80,
        };
        let (device, [m, n, k]) = (device_with(target), case.shape);
        let a = integers([m, k], 1, <$a>::of(-1) != <$a>::of(0));
        let b = integers([k, n], 2, <$b>::of(-1) != <$b>::of(0));
        let c = integers([m, n], 3, true);
        let stored = |matrix: &[i32], shape, side: usize| match case.flipped[side] {
            true => transposed(matrix, shape),
            false => matrix.to_vec(),
        };
        let left = device.upload(&exactly::<$a>(&stored(&a, [m, k], 0))).unwrap();
        let right = device.upload(&exactly::<$b>(&stored(&b, [k, n], 1))).unwrap();
        let mut sums = device.upload(&exactly::<$d>(&c)).unwrap();
        let layouts = [swizzled::<$a>(case.stored(0)), swizzled::<$b>(case.stored(1))];
        let kernel = device.load(multiply::<$a, $b, $d>(case, layouts)).unwrap();
        kernel.launch(Grid::blocks(1), (&left, &right, &mut sums)).unwrap();
        let expected: Vec<i32> =
            product(&a, &b, case.shape).iter().zip(c).map(|(p, c)| p + c).collect();
        let types = stringify!($a, $b, $d);
        assert!(sums.to_vec().unwrap() == exactly::<$d>(&expected), "{types}: {case:?}");
        kernel
    }};
}

const PATHS: [Path; 5] = [
    Path::Warp,
    Path::WarpFromRegisters,
    Path::FourWarps,
    Path::Warpgroup,
    Path::WarpgroupFromRegisters,
];

/// A is stored as `[M, K]` and B as `[N, K]`, which every type allows.
fn usual(path: Path, shape: [usize; 3]) -> Case {
    Case { path, shape, flipped: [false, true] }
}

#[test]
fn halves_multiply_in_every_orientation_and_swizzle_without_conflicts() {
    for path in PATHS {
        for flipped in [[false, false], [false, true], [true, false], [true, true]] {
            for shape in [[64, 16, 16], [64, 32, 96], [128, 16, 128]] {
                assert_clean(&check!(bf16, bf16, f32, Case { path, shape, flipped }));
            }
        }
    }
}

#[test]
fn every_type_multiplies_on_every_path() {
    for path in PATHS {
        let case = usual(path, [64, 24, 64]);
        assert_clean(&check!(f16, f16, f32, case));
        assert_clean(&check!(f16, f16, f16, case));
        assert_clean(&check!(Tf32, Tf32, f32, case));
        assert_clean(&check!(E4m3, E5m2, f32, case));
        assert_clean(&check!(i8, u8, i32, case));
    }
}

#[test]
fn mma_takes_doubles_and_transposes_of_any_type() {
    for flipped in [[false, true], [true, false]] {
        check!(f64, f64, f64, Case { path: Path::Warp, shape: [24, 16, 16], flipped });
        let case = Case { path: Path::FourWarps, shape: [64, 16, 32], flipped };
        check!(f64, f64, f64, case);
        check!(Tf32, Tf32, f32, case);
        check!(i8, u8, i32, case);
    }
}

#[test]
fn wgmma_takes_every_width() {
    for n in (8..=256).step_by(8) {
        check!(bf16, bf16, f32, usual(Path::Warpgroup, [64, n, 32]));
    }
    for flipped in [[false, false], [true, false]] {
        check!(bf16, bf16, f32, Case { path: Path::Warpgroup, shape: [128, 128, 32], flipped });
        check!(bf16, bf16, f32, Case { path: Path::Warpgroup, shape: [64, 176, 32], flipped });
    }
}

#[test]
fn products_with_mma_build_for_every_generation() {
    let case = usual(Path::FourWarps, [64, 32, 64]);
    let layouts = [0, 1].map(|side| swizzled::<bf16>(case.stored(side)));
    for target in [Target::Sm80, Target::Sm90, Target::Sm100, Target::Sm120] {
        let ptx = multiply::<bf16, bf16, f32>(case, layouts).ptx(target).unwrap();
        let products = ptx.matches("mma.sync.aligned.m16n8k16").count();
        assert!(
            products > 0
                && ptx.matches("ldmatrix.sync.aligned.m8n8.x4").count() == products * 3 / 4
        );

        let case = Case { path: Path::Warpgroup, ..case };
        let error = multiply::<bf16, bf16, f32>(case, layouts).ptx(target).unwrap_err();
        assert!(error.message.starts_with("`wgmma` needs sm_90a, but the target is"), "{error}");
        assert!(error.message.contains("as `add_product` of a register tile does"), "{error}");
    }
}

#[test]
fn integer_sums_wrap_or_saturate_in_single_instructions() {
    const ONES: TileLayout<2> = TileLayout::new([64, 32]).swizzled(Swizzle::B32);

    #[kernel(block = 128)]
    fn near_the_limit(#[comptime] saturate: bool, ones: &[i8], out: &mut [i32]) {
        let (start, four_ones) = ([i32::MAX - 5; 4], [0x0101_0101u32]);
        let m8n8k16 = mma::multiply::<i8, u8, i32>(&four_ones, &four_ones, &start[..2], saturate);

        let tile = staged(ONES, ones);
        let mut sums = wgmma::Accumulator::<i32>::new([64, 8], &start);
        let mode = host!(if saturate { wgmma::Mode::AddSaturating } else { wgmma::Mode::Add });
        wgmma::fence();
        sums.multiply(0, &tile, tile.part([8, 32], [0, 0]).transposed(), true, mode);
        wgmma::commit_group();
        out.store_vector(2 * thread_index(), [m8n8k16[1], sums.finish()[3]]);
    }
    let device = device_with(Target::Sm90a);
    let ones = device.upload(&[1i8; 64 * 32]).unwrap();
    for (saturate, expected) in [(false, [i32::MIN + 10, i32::MIN + 26]), (true, [i32::MAX; 2])] {
        let mut out = device.zeros::<i32>(256).unwrap();
        let kernel = device.load(near_the_limit(saturate)).unwrap();
        kernel.launch(Grid::blocks(1), (&ones, &mut out)).unwrap();
        assert_eq!(out.to_vec().unwrap(), expected.repeat(128));
    }
}

#[test]
fn fragments_may_be_constants() {
    #[kernel(block = 32)]
    fn constants(out: &mut [u32]) {
        let ones = [0x0101_0101u32; 4];
        let sums = mma::multiply::<u8, u8, i32>(&ones, &ones[..2], &[0i32; 4], false);
        let flipped = mma::transpose_matrix::<bf16>(Bf16x2::from_bits(0x3F80_0000));
        let matrix = shared_slice::<u32>(32);
        mma::store_matrices(&mut matrix[thread_index() % 8 * 4..], &[7u32], false);
        sync_threads();
        out[thread_index()] =
            sums[0] as u32 + (flipped.to_bits() & 0xFFFF) + matrix[thread_index()];
    }
    let device = device_with(Target::Sm90);
    let mut out = device.zeros::<u32>(32).unwrap();
    device.load(constants()).unwrap().launch(Grid::blocks(1), (&mut out,)).unwrap();
    // Columns of zeros and ones have become rows, each held by four lanes.
    let expected: Vec<u32> = (0..32).map(|lane| 32 + lane / 4 % 2 * 0x3F80 + 7).collect();
    assert_eq!(out.to_vec().unwrap(), expected);
}
