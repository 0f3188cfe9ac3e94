//! The operators on scalars, with Rust's meaning.

use super::scalar::{Bitwise, Calculable, Integer, Signed};
use crate::memory::cells::{assign, read};
use crate::stage::builder::{Builder, Message, with};
use crate::stage::raw::{Raw, bits_type, operation_type};
use crate::{Scalar, Target, Val};
use half::bf16;
use ptx_dsl_ir::{Compare, Op, Type};
use std::ops;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
}

/// What it means when an integer result does not fit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    Wraps,
    /// It wraps on the GPU, and is reported by the simulator and while folding.
    IsAFault,
}

/// The number that a constant's register holds.
pub(crate) fn integer_value(ty: Type, bits: u64) -> i128 {
    if ty.is_signed() { ty.extend(bits).cast_signed().into() } else { bits.into() }
}

pub(crate) fn integer_limits(ty: Type) -> (i128, i128) {
    let count = 1i128 << ty.bits();
    if ty.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

impl Builder {
    /// Extends the low bits of a 32-bit register as its narrow type requires.
    pub fn wrap_to(&mut self, raw: Raw, ty: Type) -> Raw {
        match ty {
            Type::U8 | Type::U16 | Type::B8 => {
                self.op(Op::And { ty: Type::B32 }, ty, &[raw, Raw::u32(ty.mask() as u32)])
            }
            Type::S8 | Type::S16 => self.op(Op::cvt(Type::S32, ty), ty, &[raw]),
            _ => raw.retyped(ty),
        }
    }

    /// Whether the target has no instruction for simple arithmetic on the type.
    pub fn lacks_arithmetic(&self, ty: Type) -> bool {
        matches!(ty, Type::Bf16 | Type::Bf16x2) && !self.target.includes(Target::Sm90)
    }

    /// Computes in `f32` and rounds back, which is how the `half` crate defines its operations.
    pub fn through_f32(
        &mut self,
        args: &[Raw],
        compute: impl FnOnce(&mut Self, &[Raw]) -> Raw,
    ) -> Raw {
        let wide: Vec<Raw> = args.iter().map(|&arg| self.cast(arg, Type::F32)).collect();
        let result = compute(self, &wide);
        self.cast(result, args[0].ty)
    }

    pub fn arithmetic(&mut self, kind: Arithmetic, overflow: Overflow, a: Raw, b: Raw) -> Raw {
        let (ty, wide) = (a.ty, operation_type(a.ty));
        if self.lacks_arithmetic(ty) {
            // It does have `fma`, which rounds the same.
            let [one, minus_one, minus_zero] = [bf16::ONE, bf16::NEG_ONE, bf16::NEG_ZERO]
                .map(|lane| Raw::constant(ty, u64::from(lane.to_bits()) * 0x1_0001));
            let args = match kind {
                Arithmetic::Add => [a, one, b],
                Arithmetic::Sub => [b, minus_one, a],
                Arithmetic::Mul => [a, b, minus_zero],
            };
            return self.op(Op::fma(ty), ty, &args);
        }
        let mut op = match kind {
            Arithmetic::Add => Op::add(wide),
            Arithmetic::Sub => Op::sub(wide),
            Arithmetic::Mul => Op::mul(wide),
        };
        if ty.is_float() {
            if let Op::Add { round, .. } | Op::Sub { round, .. } | Op::MulFloat { round, .. } =
                &mut op
            {
                *round = round.filter(|_| !self.options.contracts());
            }
            return self.op(op, ty, &[a, b]);
        }
        let must_fit = (overflow == Overflow::IsAFault).then_some(ty);
        if let (Some(_), Some(a), Some(b)) = (must_fit, self.as_constant(a), self.as_constant(b)) {
            let (a, b, (min, max)) =
                (integer_value(ty, a), integer_value(ty, b), integer_limits(ty));
            let (exact, sign) = match kind {
                Arithmetic::Add => (a.checked_add(b), '+'),
                Arithmetic::Sub => (a.checked_sub(b), '-'),
                Arithmetic::Mul => (a.checked_mul(b), '*'),
            };
            if exact.is_none_or(|exact| exact < min || exact > max) {
                self.refuse(format!(
                    "{a} {sign} {b} overflows {}: use a wider type, or a `wrapping_` method",
                    rust_name(ty)
                ));
            }
        }
        let result = self.emit(op, &[a, b], &[wide], must_fit)[0];
        self.wrap_to(result, ty)
    }

    /// `a / b`, or with `remainder`, `a % b` of integers.
    pub fn divide(&mut self, remainder: bool, a: Raw, b: Raw) -> Raw {
        let (ty, wide) = (a.ty, operation_type(a.ty));
        if matches!(ty, Type::F16 | Type::Bf16) {
            return self
                .through_f32(&[a, b], |builder, wide| builder.divide(remainder, wide[0], wide[1]));
        }
        if ty.is_integer() {
            let what = if remainder { "calculate the remainder" } else { "divide" };
            let nonzero = self.compare(Compare::Ne, b, Raw::constant(ty, 0));
            self.check(nonzero, || {
                Message::new(&format!("attempt to {what} with a divisor of zero"), &[])
            });
            if ty.is_signed() {
                let not_least =
                    self.compare(Compare::Ne, a, Raw::constant(ty, integer_limits(ty).0 as u64));
                let not_minus_one = self.compare(Compare::Ne, b, Raw::constant(ty, u64::MAX));
                let fits =
                    self.op(Op::Or { ty: Type::Pred }, Type::Pred, &[not_least, not_minus_one]);
                self.check(fits, || Message::new(&format!("attempt to {what} with overflow"), &[]));
            }
        }
        self.op(if remainder { Op::Rem { ty: wide } } else { Op::div(wide) }, ty, &[a, b])
    }

    /// Shifts by the amount's low bits, as a release build of Rust does.
    pub fn shift(&mut self, left: bool, overflow: Overflow, a: Raw, amount: Raw) -> Raw {
        let ty = a.ty;
        let constant = self.as_constant(amount).map(|bits| integer_value(amount.ty, bits));
        if let Some(amount) = constant.filter(|amount| {
            overflow == Overflow::IsAFault && !(0..ty.bits().into()).contains(amount)
        }) {
            self.refuse(format!("a shift by {amount} overflows {}", rust_name(ty)));
        }
        // A mark on the mask says that it changes nothing.
        let wide = operation_type(amount.ty);
        let must_fit = (overflow == Overflow::IsAFault && constant.is_none()).then_some(wide);
        let args = [amount, Raw::constant(wide, (ty.bits() - 1).into())];
        let amount = self.emit(Op::And { ty: bits_type(wide) }, &args, &[wide], must_fit)[0];
        let amount = self.cast(amount, Type::U32);
        if left {
            let shifted = self.op(Op::Shl { ty: bits_type(ty) }, operation_type(ty), &[a, amount]);
            self.wrap_to(shifted, ty)
        } else {
            self.op(Op::Shr { ty: operation_type(ty) }, ty, &[a, amount])
        }
    }

    pub fn abs(&mut self, overflow: Overflow, a: Raw) -> Raw {
        let (ty, wide) = (a.ty, operation_type(a.ty));
        if ty.is_unsigned() {
            return a;
        }
        if ty.is_float() {
            return self.op(Op::abs(wide), ty, &[a]);
        }
        // ptxas takes an integer's `abs` to be at least 0, which that of `MIN` is not.
        let negated = self.negate(overflow, a);
        self.op(Op::max(wide), ty, &[a, negated])
    }

    pub fn negate(&mut self, overflow: Overflow, a: Raw) -> Raw {
        if a.ty.is_float() {
            self.op(Op::neg(a.ty), a.ty, &[a])
        } else {
            self.arithmetic(Arithmetic::Sub, overflow, Raw::constant(a.ty, 0), a)
        }
    }
}

#[track_caller]
fn divide(remainder: bool, a: Raw, b: Raw) -> Raw {
    if super::packed::is_pair(a.ty) {
        let [a, b] = with(|builder| [a, b].map(|pair| builder.lanes(pair)));
        let lanes = [divide(remainder, a[0], b[0]), divide(remainder, a[1], b[1])];
        with(|builder| builder.pair(lanes))
    } else if remainder && a.ty.is_float() {
        super::math::remainder(a, b)[0]
    } else {
        with(|builder| builder.divide(remainder, a, b))
    }
}

fn rust_name(ty: Type) -> String {
    format!("{}{}", if ty.is_signed() { 'i' } else { 'u' }, ty.bits())
}

/// The right side of an operator on a `Val<T>`: another, or a reference to one.
#[diagnostic::on_unimplemented(
    message = "mismatched types: expected `{T}`, found `{Self}`",
    note = "both sides must have the same type: convert one with `as`, or bring a host value in with `host!(..)`"
)]
pub trait Operand<T> {
    /// Its value.
    fn operand(self) -> Val<T>;
}

#[diagnostic::do_not_recommend]
impl<T> Operand<T> for Val<T> {
    fn operand(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T> Operand<T> for &Val<T> {
    #[track_caller]
    fn operand(self) -> Val<T> {
        read(self)
    }
}

/// The amount of a shift, which may be any integer.
#[diagnostic::on_unimplemented(message = "cannot shift by `{Self}`, which is not an integer")]
pub trait Amount {
    /// Its value.
    fn amount(self) -> Raw;
}

impl<T: Integer> Amount for Val<T> {
    fn amount(self) -> Raw {
        self.raw()
    }
}

impl<T: Integer> Amount for &Val<T> {
    #[track_caller]
    fn amount(self) -> Raw {
        read(self).raw()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $assign:ident $assign_method:ident, $bound:ident, $right:path, |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<T: $bound, R: $right> ops::$name<R> for Val<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, $b: R) -> Self {
                let $a = self;
                $body
            }
        }

        impl<T: $bound, R: $right> ops::$name<R> for &Val<T> {
            type Output = Val<T>;

            #[track_caller]
            fn $method(self, right: R) -> Val<T> {
                ops::$name::$method(read(self), right)
            }
        }

        impl<T: $bound, R: $right> ops::$assign<R> for Val<T> {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                let result = ops::$name::$method(read(self), right);
                assign(self, result);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign, Calculable, Operand<T>, |a, b| a.arithmetic(Arithmetic::Add, Overflow::IsAFault, b.operand());
    Sub sub SubAssign sub_assign, Calculable, Operand<T>, |a, b| a.arithmetic(Arithmetic::Sub, Overflow::IsAFault, b.operand());
    Mul mul MulAssign mul_assign, Calculable, Operand<T>, |a, b| a.arithmetic(Arithmetic::Mul, Overflow::IsAFault, b.operand());
    Div div DivAssign div_assign, Calculable, Operand<T>, |a, b| a.divide(false, b.operand());
    Rem rem RemAssign rem_assign, Calculable, Operand<T>, |a, b| a.divide(true, b.operand());
    BitAnd bitand BitAndAssign bitand_assign, Bitwise, Operand<T>, |a, b| a.bitwise(|ty| Op::And { ty }, b.operand());
    BitOr bitor BitOrAssign bitor_assign, Bitwise, Operand<T>, |a, b| a.bitwise(|ty| Op::Or { ty }, b.operand());
    BitXor bitxor BitXorAssign bitxor_assign, Bitwise, Operand<T>, |a, b| a.bitwise(|ty| Op::Xor { ty }, b.operand());
    Shl shl ShlAssign shl_assign, Integer, Amount, |a, b| a.shift(true, Overflow::IsAFault, b.amount());
    Shr shr ShrAssign shr_assign, Integer, Amount, |a, b| a.shift(false, Overflow::IsAFault, b.amount());
}

impl<T: Scalar> Val<T> {
    #[track_caller]
    pub(crate) fn arithmetic(self, kind: Arithmetic, overflow: Overflow, other: Self) -> Self {
        Self::from_raw(with(|builder| builder.arithmetic(kind, overflow, self.raw(), other.raw())))
    }

    #[track_caller]
    fn divide(self, remainder: bool, other: Self) -> Self {
        Self::from_raw(divide(remainder, self.raw(), other.raw()))
    }

    #[track_caller]
    fn bitwise(self, op: fn(Type) -> Op, other: Self) -> Self {
        Self::compute(op(bits_type(T::TYPE)), &[self.raw(), other.raw()])
    }

    #[track_caller]
    pub(crate) fn shift(self, left: bool, overflow: Overflow, amount: Raw) -> Self {
        Self::from_raw(with(|builder| builder.shift(left, overflow, self.raw(), amount)))
    }
}

impl<T: Signed> ops::Neg for Val<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        Self::from_raw(with(|builder| builder.negate(Overflow::IsAFault, self.raw())))
    }
}

impl<T: Signed> ops::Neg for &Val<T> {
    type Output = Val<T>;

    #[track_caller]
    fn neg(self) -> Val<T> {
        -read(self)
    }
}

impl<T: Bitwise> ops::Not for Val<T> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        if matches!(T::TYPE, Type::U8 | Type::U16) {
            return self ^ Self::from_raw(Raw::constant(T::TYPE, u64::MAX));
        }
        Self::compute(Op::Not { ty: bits_type(T::TYPE) }, &[self.raw()])
    }
}

impl<T: Bitwise> ops::Not for &Val<T> {
    type Output = Val<T>;

    #[track_caller]
    fn not(self) -> Val<T> {
        !read(self)
    }
}
