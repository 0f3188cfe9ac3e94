//! Bytes and small numbers that share a word: permutations, dot products and conversions.
//!
//! The first of several numbers is always in the lowest bits, as it is first in memory.

use crate::stage::builder::{refuse, with};
use crate::stage::raw::Raw;
use crate::value::fp8::Format;
use crate::value::scalar::Integer;
use crate::{Array, Comptime, E4m3, E5m2, F16x2, Number, Val, lit, target};
use ptx_dsl_ir::{Narrow, Op, Round, Type};

/// `u32` or `i32`. Where it holds several numbers, they have its signedness.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `u32` or `i32`")]
pub trait Word: Integer {}

impl Word for u32 {}
impl Word for i32 {}

/// Byte `k` of the result is the one that nibble `k` of `selectors` names: 0 to 3 in `a`, 4 to 7 in
/// `b`. Adding 8 gives that byte's sign in all eight bits instead. PTX: `prmt`.
#[track_caller]
pub fn permute(a: Val<u32>, b: Val<u32>, selectors: Val<u32>) -> Val<u32> {
    Val::compute(Op::Prmt, &[a.raw(), b.raw(), selectors.raw()])
}

/// Any bitwise function of three words. The comptime `table` is what the function makes of 0xF0,
/// 0xCC and 0xAA: for `(a & b) | c` it is `(0xF0 & 0xCC) | 0xAA`. PTX: `lop3`.
#[track_caller]
pub fn lop3(a: Val<u32>, b: Val<u32>, c: Val<u32>, table: impl Comptime<u8>) -> Val<u32> {
    Val::compute(Op::Lop3, &[a.raw(), b.raw(), c.raw(), Raw::u32(table.into_host().into())])
}

/// `sum` plus the products of the four bytes of `a` and of `b`, wrapping. PTX: `dp4a`.
#[track_caller]
pub fn dot4<A: Word, B: Word, S: Word>(a: Val<A>, b: Val<B>, sum: Val<S>) -> Val<S> {
    Val::compute(Op::Dp4a { a: A::TYPE, b: B::TYPE }, &[a.raw(), b.raw(), sum.raw()])
}

/// `sum` plus the products of the halves of `a` and bytes 0 and 1 of `b`, wrapping. PTX: `dp2a.lo`.
#[track_caller]
pub fn dot2_low<A: Word, B: Word, S: Word>(a: Val<A>, b: Val<B>, sum: Val<S>) -> Val<S> {
    Val::compute(Op::Dp2a { high: false, a: A::TYPE, b: B::TYPE }, &[a.raw(), b.raw(), sum.raw()])
}

/// The same with bytes 2 and 3 of `b`. PTX: `dp2a.hi`.
#[track_caller]
pub fn dot2_high<A: Word, B: Word, S: Word>(a: Val<A>, b: Val<B>, sum: Val<S>) -> Val<S> {
    Val::compute(Op::Dp2a { high: true, a: A::TYPE, b: B::TYPE }, &[a.raw(), b.raw(), sum.raw()])
}

/// Clamps 2, 4, 8 or 16 numbers to signed integers of 16, 8, 4 or 2 bits, in one word.
/// PTX: `cvt.pack.sat`, once for each pair.
#[track_caller]
pub fn saturate_signed<const N: usize>(values: Array<Val<i32>, N>) -> Val<i32> {
    Val::from_raw(saturate(&values.0, true))
}

/// The same, to unsigned integers. PTX: `cvt.pack.sat`, once for each pair.
#[track_caller]
pub fn saturate_unsigned<const N: usize>(values: Array<Val<i32>, N>) -> Val<u32> {
    Val::from_raw(saturate(&values.0, false))
}

#[track_caller]
fn saturate(values: &[Val<i32>], signed: bool) -> Raw {
    let pick =
        |if_signed, otherwise| Op::CvtPack { to: if signed { if_signed } else { otherwise } };
    let op = match values {
        [low, high] => {
            return Val::<u32>::compute(Op::CvtPackHalves { signed }, &[high.raw(), low.raw()])
                .raw();
        }
        _ if values.len() == 4 => pick(Narrow::S8, Narrow::U8),
        _ if values.len() == 8 => pick(Narrow::S4, Narrow::U4),
        _ if values.len() == 16 => pick(Narrow::S2, Narrow::U2),
        _ => refuse(format!("a word holds 2, 4, 8 or 16 numbers, not {}", values.len())),
    };
    with(|builder| {
        let push = |word, pair: &[Val<i32>]| {
            builder.op(op, Type::U32, &[pair[1].raw(), pair[0].raw(), word])
        };
        values.rchunks(2).fold(Raw::u32(0), push)
    })
}

mod sealed {
    pub trait Sealed {
        const FORMAT: super::Format;
    }
}

/// [`E4m3`] or [`E5m2`] in device code.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `E4m3` or `E5m2`")]
pub trait Fp8: sealed::Sealed {}

macro_rules! fp8 {
    ($($host:ty)*) => {$(
        impl Fp8 for Val<$host> {}

        impl sealed::Sealed for Val<$host> {
            const FORMAT: Format = <$host as crate::value::scalar::sealed::Sealed>::FP8.unwrap();
        }
    )*};
}
fp8!(E4m3 E5m2);

/// Four 8-bit floats in one word, each as by [`E4m3::from_f32`]. PTX: two `cvt.rn.satfinite` from
/// sm_89 on, and integer code before.
#[track_caller]
pub fn to_fp8<T: Fp8>(values: Array<Val<f32>, 4>) -> Val<u32> {
    encode(T::FORMAT, values.0, false)
}

/// The same, but negative numbers give zero. PTX: `cvt.rn.satfinite.relu`.
#[track_caller]
pub fn to_fp8_relu<T: Fp8>(values: Array<Val<f32>, 4>) -> Val<u32> {
    encode(T::FORMAT, values.0, true)
}

#[track_caller]
fn encode(format: Format, values: [Val<f32>; 4], relu: bool) -> Val<u32> {
    if target().has_fp8() {
        let [a, b, c, d] = values.map(Val::raw);
        let pairs = [format.encode_pair([a, b], relu), format.encode_pair([c, d], relu)];
        return Val::compute(Op::Pack { ty: Type::B32 }, &pairs);
    }
    let mut word = lit(0u32);
    for (place, mut value) in (0u32..).zip(values) {
        if relu {
            let keeping_nan = Op::Max { ftz: false, nan: true, ty: Type::F32 };
            value = Val::compute(keeping_nan, &[value.raw(), lit(0f32).raw()]);
        }
        word |= Val::<u32>::from_raw(format.encode(value.raw())) << lit(8 * place);
    }
    word
}

/// The four 8-bit floats of a word, exactly. PTX: two `cvt.rn.f16x2` from sm_89 on, and integer
/// code before.
#[track_caller]
pub fn from_fp8<T: Fp8>(word: Val<u32>) -> Array<Val<F16x2>, 2> {
    let decode = |shift: u32| {
        if target().has_fp8() {
            return T::FORMAT.decode_pair((word >> lit(shift)).raw());
        }
        let byte = |shift: u32| (word >> lit(shift)).cast::<Val<u8>>().raw();
        let lanes = [shift, shift + 8].map(|shift| T::FORMAT.decode(byte(shift)));
        with(|builder| builder.pair(lanes))
    };
    Array([0, 16].map(|shift| Val::from_raw(decode(shift))))
}

/// `x` rounded to the 10 bits of fraction that tensor cores read, with ties away from zero. A NaN
/// whose payload is all in the other 13 becomes infinity. Needs sm_80. PTX: `cvt.rna.tf32`.
#[track_caller]
pub fn to_tf32(x: Val<f32>) -> Val<f32> {
    Val::from_raw(with(|builder| {
        let op = Op::cvt_rounding(Some(Round::Rna), Type::Tf32, Type::F32);
        let bits = builder.op(op, Type::U32, &[x.raw()]);
        builder.reinterpret(bits, Type::F32)
    }))
}
