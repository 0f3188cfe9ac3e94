//! [`Float`]: the methods of floating-point numbers.

use super::math;
use super::number::choose;
use super::scalar::Floating;
use crate::stage::builder::with;
use crate::{Int, Number, Val, lit};
use ptx_dsl_ir::{Op, Round, Type};
use std::ops::Neg;

/// Methods that `math` computes.
macro_rules! computed {
    ($($(#[$doc:meta])* $name:ident($($arg:ident)?);)*) => {$(
        $(#[$doc])*
        #[must_use]
        #[track_caller]
        fn $name(self $(, $arg: Self)?) -> Self {
            let [result] = math::$name(self.into_val().raw() $(, $arg.into_val().raw())?);
            Self::from_val(Val::from_raw(result))
        }
    )*};
}

/// Methods that are one instruction on `f32` or `f64`.
macro_rules! instructions {
    ($($(#[$doc:meta])* $name:ident = $op:expr;)*) => {$(
        $(#[$doc])*
        #[must_use]
        #[track_caller]
        fn $name(self) -> Self {
            wide_instruction(self, $op)
        }
    )*};
}

/// A float of device code. Each method means what the standard one of its name does.
///
/// Those that the standard library does not round correctly either are within 4 ulp for all arguments.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a floating-point number")]
pub trait Float: Number<Host: Floating> + Neg<Output = Self> {
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The step from 1 to the next greater value.
    const EPSILON: Self;
    /// The least positive value that is not subnormal.
    const MIN_POSITIVE: Self;

    /// The nearest value to an `f32`.
    #[track_caller]
    fn from_f32(value: Val<f32>) -> Self {
        value.cast()
    }

    /// The nearest value to an `f64`.
    #[track_caller]
    fn from_f64(value: Val<f64>) -> Self {
        value.cast()
    }

    /// The nearest `f32`.
    #[track_caller]
    fn to_f32(self) -> Val<f32> {
        self.cast()
    }

    /// The same number as an `f64`.
    #[track_caller]
    fn to_f64(self) -> Val<f64> {
        self.cast()
    }

    /// The float with these bits.
    #[track_caller]
    fn from_bits(bits: Val<<Self::Host as Floating>::Bits>) -> Self {
        Self::from_val(bits.reinterpret())
    }

    /// Its bits.
    #[track_caller]
    fn to_bits(self) -> Val<<Self::Host as Floating>::Bits> {
        self.into_val().reinterpret()
    }

    /// Whether it is not a number.
    #[track_caller]
    fn is_nan(self) -> Val<bool> {
        self.ne(&self)
    }

    /// Whether it is neither infinite nor NaN.
    #[track_caller]
    fn is_finite(self) -> Val<bool> {
        self.abs().lt(&Self::INFINITY)
    }

    /// Whether it is an infinity of either sign.
    #[track_caller]
    fn is_infinite(self) -> Val<bool> {
        self.abs().eq(&Self::INFINITY)
    }

    /// Whether it is finite, and neither zero nor subnormal.
    #[track_caller]
    fn is_normal(self) -> Val<bool> {
        self.is_finite() & self.abs().ge(&Self::MIN_POSITIVE)
    }

    /// Whether its sign bit is set, as that of -0 is.
    #[track_caller]
    fn is_sign_negative(self) -> Val<bool> {
        self.to_bits().cast_signed().is_negative()
    }

    /// Whether its sign bit is clear.
    #[track_caller]
    fn is_sign_positive(self) -> Val<bool> {
        !self.is_sign_negative()
    }

    /// Its magnitude, with the sign of `sign`.
    #[must_use]
    #[track_caller]
    fn copysign(self, sign: Self) -> Self {
        let args = [sign, self].map(|value| value.into_val().raw());
        if let ty @ (Type::F32 | Type::F64) = args[0].ty {
            return Self::from_val(Val::compute(Op::Copysign { ty }, &args));
        }
        let bit = (-Self::ZERO).to_bits();
        Self::from_bits(self.to_bits() & !bit | sign.to_bits() & bit)
    }

    /// 1 with its sign, or NaN.
    #[must_use]
    #[track_caller]
    fn signum(self) -> Self {
        choose(self.is_nan(), self, Self::ONE.copysign(self))
    }

    /// What `trunc` drops.
    #[must_use]
    #[track_caller]
    fn fract(self) -> Self {
        math::uncontracted(|| self - self.trunc())
    }

    /// `1 / self`
    #[must_use]
    #[track_caller]
    fn recip(self) -> Self {
        wide_instruction(self, |ty| Op::Rcp {
            precision: ptx_dsl_ir::Precision::Rn,
            ftz: false,
            ty,
        })
    }

    /// The remainder that is not negative.
    #[must_use]
    #[track_caller]
    fn rem_euclid(self, other: Self) -> Self {
        let rest = self % other;
        choose(rest.lt(&Self::ZERO), rest + other.abs(), rest)
    }

    /// The quotient that goes with `rem_euclid`.
    #[must_use]
    #[track_caller]
    fn div_euclid(self, other: Self) -> Self {
        let quotient = (self / other).trunc();
        choose((self % other).lt(&Self::ZERO), quotient - Self::ONE.copysign(other), quotient)
    }

    /// `self * a + b`, rounded once. PTX: `fma.rn`.
    #[must_use]
    #[track_caller]
    fn mul_add(self, a: Self, b: Self) -> Self {
        let args = [self, a, b].map(|value| value.into_val().raw());
        Self::from_val(Val::compute(Op::fma(args[0].ty), &args))
    }

    /// `self` to an integer power. Constant powers from -2 to 4 are multiplied out.
    #[must_use]
    #[track_caller]
    fn powi(self, n: Val<i32>) -> Self {
        let [result] = math::powi(self.into_val().raw(), n);
        Self::from_val(Val::from_raw(result))
    }

    /// The sine and the cosine, for little more than the cost of one.
    #[track_caller]
    fn sin_cos(self) -> (Self, Self) {
        math::sin_cos(self.into_val().raw()).map(|raw| Self::from_val(Val::from_raw(raw))).into()
    }

    instructions! {
        /// The square root, correctly rounded. PTX: `sqrt.rn`.
        sqrt = Op::sqrt;
        /// `1 / sqrt(self)`, within 2 ulp. PTX: `rsqrt.approx`.
        rsqrt = |ty| Op::Rsqrt { ftz: false, ty };
        /// The greatest integer that is not above it.
        floor = |ty| Op::cvt_rounding(Some(Round::Rmi), ty, ty);
        /// The least integer that is not below it.
        ceil = |ty| Op::cvt_rounding(Some(Round::Rpi), ty, ty);
        /// Its integer part.
        trunc = |ty| Op::cvt_rounding(Some(Round::Rzi), ty, ty);
        /// The nearest integer, or the even one of two.
        round_ties_even = |ty| Op::cvt_rounding(Some(Round::Rni), ty, ty);
    }

    computed! {
        /// The nearest integer, or of two the one further from zero.
        round();
        /// The cube root.
        cbrt();
        /// `sqrt(self² + other²)`, without overflow on the way.
        hypot(other);
        /// `self` to the power of `n`.
        powf(n);
        /// e to the power of `self`.
        exp();
        /// 2 to the power of `self`.
        exp2();
        /// `exp(self) - 1`, accurate near zero too.
        exp_m1();
        /// The natural logarithm.
        ln();
        /// `ln(1 + self)`, accurate near zero too.
        ln_1p();
        /// The logarithm to base 2.
        log2();
        /// The logarithm to base 10.
        log10();
        /// The sine.
        sin();
        /// The cosine.
        cos();
        /// The tangent.
        tan();
        /// The inverse sine.
        asin();
        /// The inverse cosine.
        acos();
        /// The inverse tangent.
        atan();
        /// The angle of the point `(x, self)`, from -π to π.
        atan2(x);
        /// The hyperbolic sine.
        sinh();
        /// The hyperbolic cosine.
        cosh();
        /// The hyperbolic tangent.
        tanh();
        /// The error function.
        erf();
    }
}

#[track_caller]
fn wide_instruction<T: Float>(x: T, op: fn(Type) -> Op) -> T {
    let raw = x.into_val().raw();
    T::from_val(Val::from_raw(with(|builder| match raw.ty {
        ty @ (Type::F32 | Type::F64) => builder.op(op(ty), ty, &[raw]),
        _ => builder.through_f32(&[raw], |builder, x| builder.op(op(Type::F32), Type::F32, x)),
    })))
}

#[diagnostic::do_not_recommend]
impl<T: Floating> Float for Val<T> {
    const INFINITY: Self = lit(T::INFINITY);
    const NEG_INFINITY: Self = lit(T::NEG_INFINITY);
    const NAN: Self = lit(T::NAN);
    const EPSILON: Self = lit(T::EPSILON);
    const MIN_POSITIVE: Self = lit(T::MIN_POSITIVE);
}
