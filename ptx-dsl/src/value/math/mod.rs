//! The functions of floats that have no instruction, as device code for both widths.
//!
//! Each reduces its argument to a short interval, where a polynomial from `tables` applies. The
//! 16-bit floats compute in `f32`.

mod algebraic;
mod exponential;
mod logarithm;
mod real;
mod tables;
mod trigonometric;

use crate::Val;
use crate::stage::builder::with;
use crate::stage::raw::Raw;
use ptx_dsl_ir::Type;

/// Runs code whose roundings matter, even in a kernel that allows contraction.
#[track_caller]
pub(crate) fn uncontracted<R>(code: impl FnOnce() -> R) -> R {
    let options = with(|builder| {
        let strict = builder.options.contract(false);
        std::mem::replace(&mut builder.options, strict)
    });
    let result = code();
    with(|builder| builder.options = options);
    result
}

fn convert(raw: Raw, to: Type) -> Raw {
    with(|builder| builder.cast(raw, to))
}

/// Declares entry points that take any float. They are not generic, so users do not compile them.
macro_rules! functions {
    ($($module:ident::$name:ident($x:ident $(, $y:ident)? $(; $n:ident)?) -> $count:literal;)*) => {$(
        #[track_caller]
        pub(crate) fn $name($x: Raw $(, $y: Raw)? $(, $n: Val<i32>)?) -> [Raw; $count] {
            fn at<T: real::Real>($x: Raw $(, $y: Raw)? $(, $n: Val<i32>)?) -> [Raw; $count] {
                let widen = |raw| T::from_val(Val::from_raw(convert(raw, Val::<T::Host>::TYPE)));
                let results = $module::$name(widen($x) $(, widen($y))? $(, $n)?);
                Results::<T, $count>::list(results).map(|one| convert(one.into_val().raw(), $x.ty))
            }
            let at = if $x.ty == Type::F64 { at::<Val<f64>> } else { at::<Val<f32>> };
            uncontracted(|| at($x $(, $y)? $(, $n)?))
        }
    )*};
}

trait Results<T, const N: usize> {
    fn list(self) -> [T; N];
}

impl<T> Results<T, 1> for T {
    fn list(self) -> [T; 1] {
        [self]
    }
}

impl<T> Results<T, 2> for (T, T) {
    fn list(self) -> [T; 2] {
        self.into()
    }
}

functions! {
    algebraic::cbrt(x) -> 1;
    algebraic::hypot(x, y) -> 1;
    algebraic::remainder(x, y) -> 1;
    algebraic::round(x) -> 1;
    exponential::exp(x) -> 1;
    exponential::exp2(x) -> 1;
    exponential::exp_m1(x) -> 1;
    exponential::sinh(x) -> 1;
    exponential::cosh(x) -> 1;
    exponential::tanh(x) -> 1;
    exponential::erf(x) -> 1;
    logarithm::ln(x) -> 1;
    logarithm::ln_1p(x) -> 1;
    logarithm::log2(x) -> 1;
    logarithm::log10(x) -> 1;
    logarithm::powf(x, y) -> 1;
    logarithm::powi(x; n) -> 1;
    trigonometric::sin(x) -> 1;
    trigonometric::cos(x) -> 1;
    trigonometric::sin_cos(x) -> 2;
    trigonometric::tan(x) -> 1;
    trigonometric::asin(x) -> 1;
    trigonometric::acos(x) -> 1;
    trigonometric::atan(x) -> 1;
    trigonometric::atan2(x, y) -> 1;
}
