//! The instructions behind the methods of integers.

use super::arithmetic::{Arithmetic, Overflow};
use crate::stage::builder::with;
use crate::stage::raw::{Raw, bits_type, operation_type};
use crate::{Array, Element, Int, Number, Val, lit};
use ptx_dsl_ir::{Op, Type};

fn raw<T: Int>(x: T) -> Raw {
    x.into_val().raw()
}

fn int<T: Int>(raw: Raw) -> T {
    T::from_val(Val::from_raw(raw))
}

pub(super) fn wrapping<T: Int>(kind: Arithmetic, a: T, b: T) -> T {
    T::from_val(a.into_val().arithmetic(kind, Overflow::Wraps, b.into_val()))
}

pub(super) fn wrapping_shift<T: Int>(left: Val<bool>, x: T, amount: Val<u32>) -> T {
    T::from_val(x.into_val().shift(left.constant(), Overflow::Wraps, amount.raw()))
}

pub(super) fn wrapping_abs<T: Int>(x: T) -> T {
    int(with(|builder| builder.abs(Overflow::Wraps, raw(x))))
}

/// The quotient and the remainder, which the caller knows to exist.
pub(super) fn divide_unchecked<T: Int>(a: T, b: T) -> (T, T) {
    let (ty, args) = (operation_type(raw(a).ty), [raw(a), raw(b)]);
    [Op::div(ty), Op::Rem { ty }].map(|op| T::from_val(Val::compute(op, &args))).into()
}

pub(super) fn mul_high<T: Int>(a: T, b: T) -> T {
    let (ty, args) = (operation_type(raw(a).ty), [raw(a), raw(b)]);
    if T::BITS >= 32 {
        return T::from_val(Val::compute(Op::mul_hi(ty), &args));
    }
    let product = with(|builder| builder.op(Op::mul_lo(ty), ty, &args));
    T::from_val(Val::compute(Op::Shr { ty }, &[product, Raw::u32(T::BITS)]))
}

/// The bits in a whole register, with zeros above; that register's type; and how many zeros.
fn padded<T: Int>(x: T) -> ([Raw; 1], Type, Val<u32>) {
    let bits = raw(x.cast_unsigned());
    ([bits], bits_type(bits.ty), lit(32u32.saturating_sub(T::BITS)))
}

pub(super) fn count_ones<T: Int>(x: T) -> Val<u32> {
    let (bits, ty, _) = padded(x);
    Val::compute(Op::Popc { ty }, &bits)
}

pub(super) fn leading_zeros<T: Int>(x: T) -> Val<u32> {
    let (bits, ty, padding) = padded(x);
    Val::<u32>::compute(Op::Clz { ty }, &bits).wrapping_sub(padding)
}

pub(super) fn reverse_bits<T: Int>(x: T) -> T {
    let (bits, ty, padding) = padded(x);
    if T::BITS == 64 {
        return T::from_val(Val::compute(Op::Brev { ty }, &bits));
    }
    (Val::<u32>::compute(Op::Brev { ty }, &bits) >> padding).cast()
}

pub(super) fn swap_bytes<T: Int>(x: T) -> T {
    let swap = |word: Val<u32>| {
        Val::<u32>::compute(Op::Prmt, &[word.raw(), Raw::u32(0), Raw::u32(0x0123)])
    };
    let low = swap(x.cast());
    if T::BITS <= 32 {
        return (low >> padded(x).2).cast();
    }
    let high = swap((x >> lit(32u32)).cast());
    T::from_val(Val::compute(Op::Pack { ty: Type::B64 }, &[high.raw(), low.raw()]))
}

pub(super) fn rotate_left<T: Int>(x: T, n: Val<u32>) -> T {
    if T::BITS == 32 {
        let op = Op::Shf { left: true, wrap: true };
        return T::from_val(Val::compute(op, &[raw(x), raw(x), n.raw()]));
    }
    let bits = x.cast_unsigned();
    (bits.wrapping_shl(n) | bits.wrapping_shr(n.wrapping_neg())).cast()
}

/// The array of an integer's bytes.
pub trait Bytes: Element {
    /// The bytes of `x`, the lowest first.
    fn of(x: impl Int) -> Self;

    /// The integer with these bytes.
    fn join<T: Int>(self) -> T;
}

impl<const N: usize> Bytes for Array<Val<u8>, N> {
    fn of(x: impl Int) -> Self {
        Self(std::array::from_fn(|index| (x >> lit(8 * index as u32)).cast()))
    }

    fn join<T: Int>(self) -> T {
        let place = |(index, byte): (u32, Val<u8>)| byte.cast::<T>() << lit(8 * index);
        (0..).zip(self.0).map(place).fold(T::ZERO, |all, part| all | part)
    }
}
