use super::exact::Format;
use super::*;
use crate::{AtomicOp, Round, Space, Type};
use half::{bf16, f16};
use proptest::prelude::*;

const ONES: u64 = u64::MAX;
const ONE: u64 = 0x3f80_0000;
const MINUS_ONE: u64 = 0xbf80_0000;
const MINUS_ZERO: u64 = 0x8000_0000;
const GREATEST: u64 = 0x7f7f_ffff;
const INFINITY: u64 = 0x7f80_0000;
const NAN: u64 = 0x7fff_ffff;

fn op(opcode: &str) -> Op {
    Op::spelled(opcode).into_iter().find(|op| op.form().illegal.is_none()).expect(opcode)
}

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

#[track_caller]
fn check(opcode: &str, sources: &[u64], expected: u64) {
    let result = evaluate(op(opcode), sources);
    assert!(result == Some(expected), "{opcode} {sources:x?} gave {result:x?}, not {expected:x}");
}

#[test]
fn integer_edges() {
    check("add.sat.s32", &[0x7fff_ffff, 1], 0x7fff_ffff);
    check("sub.sat.s32", &[0x8000_0000, 1], 0x8000_0000);
    check("mul.hi.u64", &[ONES, ONES], ONES - 1);
    check("mul.hi.s64", &[ONES, 1], ONES);
    check("mad.wide.s32", &[ONES, 2, 1], ONES);
    check("div.s32", &[0x8000_0000, ONES], 0x8000_0000);
    check("div.u16", &[7, 0], 0xffff);
    check("rem.s64", &[-7i64 as u64, 2], ONES);
    check("abs.s16", &[0x8000], 0x8000);
    check("min.s32", &[ONES, 1], 0xffff_ffff);
    check("min.u32", &[ONES, 1], 1);
    check("setp.lt.s16", &[0x8000, 0], 1);
    check("setp.hs.xor.u64", &[ONES, 0, 1], 0);
    check("cvt.s8.u32", &[0x180], 0xffff_ff80);
    check("cvt.u64.s8", &[0xff], ONES);
    check("cvt.sat.u8.s32", &[ONES], 0);
    check("cvt.sat.s32.u64", &[ONES], 0x7fff_ffff);
}

#[test]
fn bit_edges() {
    check("shl.b64", &[1, 64], 0);
    check("shr.s32", &[0x8000_0000, 99], 0xffff_ffff);
    check("shf.l.wrap.b32", &[0x8000_0000, 1, 33], 3);
    check("shf.r.clamp.b32", &[1, 2, 33], 2);
    check("lop3.b32", &[0xf0, 0xcc, 0xaa, 0x96], 0x96);
    check("clz.b32", &[0], 32);
    check("brev.b32", &[1], 0x8000_0000);
    check("bfind.s32", &[ONES], 0xffff_ffff);
    check("bfind.shiftamt.u64", &[1], 63);
    check("bfe.s32", &[0x80, 4, 4], 0xffff_fff8);
    check("bfe.s32", &[0x8000_0000, 40, 1], 0xffff_ffff);
    check("bfe.s32", &[ONES, 3, 0], 0);
    check("bfe.u64", &[ONES, 60, 200], 0xf);
    check("bfi.b32", &[ONES, 1, 28, 8], 0xf000_0001);
    check("prmt.b32", &[0x3322_1180, 0x7766_5544, 0x8714], 0xff77_1144);
    assert_eq!(evaluate(Op::Pack4 { ty: Type::B32 }, &[1, 2, 3, 4]), Some(0x0403_0201));
}

#[test]
fn float_edges() {
    check("add.rp.f32", &[ONE, 1], ONE + 1);
    check("sub.rz.f32", &[ONE, 1], ONE - 1);
    check("sub.rm.f32", &[ONE, ONE], MINUS_ZERO);
    check("add.rp.ftz.f32", &[ONE, 1], ONE);
    check("add.sat.f32", &[NAN, ONE], 0);
    check("add.sat.f32", &[ONE, ONE], ONE);
    check("mul.rz.f32", &[GREATEST, GREATEST], GREATEST);
    check("mul.rp.f32", &[1, 1], 1);
    check("mul.f32", &[INFINITY, 0], NAN);
    check("div.rm.f32", &[ONE, single(3.0)], 0x3eaa_aaaa);
    check("sqrt.rp.f32", &[single(2.0)], 0x3fb5_04f4);
    check("sqrt.rp.f32", &[single(4.0)], single(2.0));
    check("min.f32", &[0, MINUS_ZERO], MINUS_ZERO);
    check("max.f32", &[MINUS_ZERO, 0], 0);
    check("max.f32", &[NAN, MINUS_ONE], MINUS_ONE);
    check("max.NaN.f32", &[ONE, NAN], NAN);
    check("setp.ne.f32", &[NAN, ONE], 0);
    check("setp.neu.f32", &[NAN, ONE], 1);
    check("setp.eq.ftz.f32", &[1, MINUS_ZERO], 1);
    check("testp.normal.f32", &[0], 1);
    check("copysign.f32", &[MINUS_ZERO, ONE], MINUS_ONE);
    check("neg.f16x2", &[0x3c00_8000], 0xbc00_0000);
    check("fma.rn.relu.f16x2", &[0x3c00_bc00, 0x4000_4000, 0], 0x4000_0000);
    // The product is a tie, which the tiny addend breaks; rounding through f32 would lose it.
    check("fma.rn.bf16", &[0x3fc0, 0x3f83, 0x0001], 0x3fc5);
}

#[test]
fn conversion_edges() {
    check("cvt.rzi.s32.f32", &[NAN], 0);
    check("cvt.rzi.u64.f32", &[NAN], 1 << 63);
    check("cvt.rzi.s32.f64", &[f64::NAN.to_bits()], 1 << 31);
    check("cvt.rzi.u8.f32", &[INFINITY], 0xff);
    check("cvt.rni.s32.f32", &[single(2.5)], 2);
    check("cvt.rmi.s16.f32", &[single(-0.5)], 0xffff_ffff);
    check("cvt.rpi.ftz.s32.f32", &[1], 0);
    check("cvt.rpi.f32.f32", &[single(-0.5)], MINUS_ZERO);
    check("cvt.rz.f32.u64", &[ONES], 0x5f7f_ffff);
    check("cvt.rn.f16.f32", &[single(65520.0)], 0x7c00);
    check("cvt.rn.satfinite.f16.f32", &[INFINITY], 0x7bff);
    check("cvt.rn.bf16x2.f32", &[ONE, MINUS_ONE], 0x3f80_bf80);
    check("cvt.rn.relu.f16x2.f32", &[NAN, MINUS_ONE], 0x7fff_0000);
    check("cvt.rna.tf32.f32", &[ONE + 0x1000], ONE + 0x2000);
    check("cvt.rn.tf32.f32", &[ONE + 0x1000], ONE);
    check("cvt.rn.satfinite.e4m3x2.f32", &[single(-1000.0), NAN], 0xfe7f);
    check("cvt.rn.satfinite.e5m2x2.f32", &[INFINITY, ONE], 0x7b3c);
    check("cvt.rn.f16x2.e4m3x2", &[0x7e01], 0x5f00_1800);
}

#[test]
fn packed_integers() {
    check("dp4a.u32.u32", &[0xff02_0304, 0x0201_0101, 1], 510 + 9 + 1);
    check("dp4a.s32.u32", &[0xff02_0304, 0x0201_0101, 1], 8);
    check("dp2a.lo.s32.s32", &[0xffff_0100, 0x7777_0302, 0], 509);
    check("dp2a.hi.u32.s32", &[0xffff_0100, 0x01ff_7777, 0], 0xffff - 256);
    check("cvt.pack.sat.s16.s32", &[70_000, MINUS_ZERO], 0x7fff_8000);
    check("cvt.pack.sat.u8.s32.b32", &[300, ONES, 0x1234_5678], 0x5678_ff00);
    check("cvt.pack.sat.s2.s32.b32", &[5, ONES - 7, 1], 0b1_01_10);
}

/// Each value was measured on an H100.
#[test]
fn hardware_where_the_manual_is_silent_or_differs() {
    // Just below the least normal value, to which these round without `.ftz`.
    check("mul.rn.ftz.f32", &[0x3f7f_ffff, 0x0080_0000], 0);
    check("fma.rn.ftz.f16", &[0x5f7, 0x13c7, 0x8401], 0x8000);
    check("div.rp.ftz.f32", &[ONE, 0x7e80_0001], 0);
    check("rcp.rm.ftz.f32", &[0xfe80_0001], MINUS_ZERO);
    check("cvt.rp.ftz.f16.f32", &[1], 1);
    check("cvt.rna.tf32.f32", &[INFINITY + 1], INFINITY);
    check("cvt.rna.satfinite.tf32.f32", &[INFINITY + 1], 0x7f7f_e000);
    check("bfe.u64", &[0x7f, 0x100, 0x2_7a52], 0);
    check("bfe.s64", &[0xffff_ffff_fffe_ffff, 0x10, 0x1ef2_8001], ONES - 1);
    check("bfi.b64", &[0x8001, 0xffff_ffff_8000_0001, 0x32, 0x1_0000], 0x7_ffff_8000_0001);
    let nan_in_the_low_word = Once([0x7ff0_0000_0000_0001, 0, 0, 0]);
    assert_eq!(meaning(op("rcp.approx.ftz.f64"), nan_in_the_low_word), Some(0));
}

#[test]
fn finite_8_bit_floats_survive_a_trip_through_f16() {
    for (name, greatest) in [("e4m3x2", 0x7e), ("e5m2x2", 0x7b)] {
        for pair in (0..=greatest).map(|bits| bits << 8 | 0x80 | (greatest - bits)) {
            let wide = evaluate(op(&format!("cvt.rn.f16x2.{name}")), &[pair]).unwrap();
            check(&format!("cvt.rn.satfinite.{name}.f16x2"), &[wide], pair);
        }
    }
}

#[test]
fn only_exact_legal_instructions_are_evaluated() {
    assert_eq!(meaning(op("ex2.approx.f32"), Once([ONE; 4])), Some(single(2.0)));
    assert_eq!(evaluate(op("ex2.approx.f32"), &[ONE]), None);
    assert_eq!(evaluate(op("add.u32"), &[1]), None);
    assert_eq!(evaluate(Op::add(Type::U8), &[1, 2]), None);
}

#[test]
fn every_pure_form_has_a_meaning_that_keeps_to_its_types() {
    let edges = [0, 1, 0x80, 0x7c00, 0x8000, ONE, INFINITY, MINUS_ZERO, 0x7ff << 52, 1 << 63, ONES];
    for op in Op::all() {
        let form = op.form();
        let exempt = matches!(op, Op::Unpack { .. } | Op::Unpack4 { .. })
            || op.creates_policy()
            || matches!(op, Op::Mapa { .. } | Op::Getctarank { .. })
            || matches!(op, Op::Cvta { .. } | Op::Isspacep { .. } | Op::MbarrierPendingCount);
        let defined = meaning(op, Once([0; 4])).is_some();
        assert_eq!(defined, form.is_pure() && !exempt, "{op}");
        if !defined {
            continue;
        }
        let sources = form.operands[1..].iter().flat_map(|slot| vec![slot.ty.mask(); slot.width()]);
        let masks: Vec<u64> = sources.chain([0; 4]).collect();
        let ty = form.operands[0].ty;
        let width = match op {
            Op::SetpBoth { .. } => 2,
            _ if form.operands[0].widens && ty.is_signed() => ty.bits().max(32),
            _ => ty.bits(),
        };
        for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
            let clean: [u64; 4] = std::array::from_fn(|index| [a, b, b, a][index] & masks[index]);
            let dirty = std::array::from_fn(|index| clean[index] | !masks[index]);
            let result = meaning(op, Once(clean)).unwrap();
            assert_eq!(result.unbounded_shr(width), 0, "{op} {clean:x?}");
            assert_eq!(meaning(op, Once(dirty)), Some(result), "{op} {clean:x?}");
        }
    }
}

#[test]
fn intrinsics() {
    for (opcode, sources, result) in [
        ("bmsk.clamp.b32", &[4, 8][..], 0xff0),
        ("bmsk.clamp.b32", &[28, 40], 0xf000_0000),
        ("bmsk.wrap.b32", &[33, 34], 6),
        ("szext.wrap.s32", &[0x1f, 36], 0xffff_ffff),
        ("szext.clamp.u32", &[0x1f, 0], 0),
        ("mul24.hi.s32", &[0xff_ffff, 0x1_0000], 0xffff_ffff),
        ("fns.b32", &[0b10_1100, 5, -2i64 as u64], 3),
        ("fns.b32", &[0x81, 1, 0x8000_0000], 0),
        ("prmt.b32.b4e", &[0x3322_1100, 0x7766_5544, 1], 0x6677_0011),
        ("min.relu.s16x2", &[0xffff_0005, 0x0007_0009], 5),
        ("slct.u32.f32", &[1, 2, MINUS_ZERO], 1),
        ("slct.u32.s32", &[1, 2, MINUS_ZERO], 2),
        ("set.lt.f32.s32", &[ONES, 0], ONE),
        ("set.gt.u32.f16x2", &[0x3c00_0000, 0x0000_3c00], 0xffff_0000),
        ("set.gt.f16x2.f16x2", &[0x3c00_0000, 0x0000_3c00], 0x3c00_0000),
        ("setp.gt.f16x2", &[0x3c00_0000, 0x0000_3c00], 0b10),
        ("min.xorsign.abs.f32", &[single(-3.0), single(2.0)], single(-2.0)),
    ] {
        let legal = Op::spelled(opcode).into_iter().find(|op| op.form().illegal.is_none());
        assert_eq!(evaluate(legal.unwrap(), sources), Some(result), "{opcode}");
    }
}

#[test]
fn atomics() {
    use AtomicOp::*;
    let update = |operation, ty, old, b| atomic_update(operation, ty, Space::Shared, old, b, 9);
    assert_eq!([4, 5].map(|old| update(Inc, Type::U32, old, 5)), [Some(5), Some(0)]);
    assert_eq!([0, 3, 6].map(|old| update(Dec, Type::U32, old, 5)), [5, 2, 5].map(Some));
    assert_eq!([4, 5].map(|old| update(Cas, Type::B32, old, 5)), [Some(4), Some(9)]);
    assert_eq!(update(Max, Type::S32, ONES, 1), Some(1));
    assert_eq!(update(Add, Type::F32, 1, 1), Some(2));
    assert_eq!(atomic_update(Add, Type::F32, Space::Global, 1, 1, 0), Some(0));
    assert_eq!(update(Inc, Type::F32, 0, 0), None);
}

/// Any f64, often a special one or one with few digits, so that ties and cancellations come up.
fn double() -> impl Strategy<Value = f64> {
    let short = (-9..9, 0..3u64).prop_map(|(whole, last)| f64::from(whole).to_bits() + last);
    prop_oneof![
        prop::num::f64::ANY,
        any::<u64>().prop_map(f64::from_bits),
        short.prop_map(f64::from_bits),
        -4.0..4.0
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn exact_arithmetic_agrees_with_the_host(a in double(), b in double(), c in double()) {
        let (format, host) = (Format::of(Type::F64), float::double);
        for c in [c, -a * b] {
            prop_assert_eq!(format.fma(a, b, c, Round::Rn), host(libm::fma(a, b, c)));
        }
        prop_assert_eq!(format.fma(a, 1.0, b, Round::Rn), host(a + b));
        prop_assert_eq!(format.multiply(a, b, Round::Rn), host(a * b));
        prop_assert_eq!(format.divide(a, b, Round::Rn), host(a / b));
        prop_assert_eq!(format.sqrt(a, Round::Rn), host(std::hint::black_box(a.sqrt())));
    }

    #[test]
    fn directed_rounding_brackets_the_value(a in double()) {
        let a = if a.is_nan() { f64::MAX } else { a };
        let nearest = a as f32;
        let below = if f64::from(nearest) > a { nearest.next_down() } else { nearest };
        let above = if f64::from(nearest) < a { nearest.next_up() } else { nearest };
        let inner = if a < 0.0 { above } else { below };
        for (round, expected) in [(Round::Rm, below), (Round::Rp, above), (Round::Rz, inner)] {
            prop_assert_eq!(Format::of(Type::F32).encode(a, round), single(expected));
        }
    }

    #[test]
    fn narrowing_agrees_with_the_half_crate(bits: u32) {
        let value = f32::from_bits(bits);
        if !value.is_nan() {
            check("cvt.rn.f16.f32", &[bits.into()], f16::from_f32(value).to_bits().into());
            check("cvt.rn.bf16.f32", &[bits.into()], bf16::from_f32(value).to_bits().into());
        }
    }
}
