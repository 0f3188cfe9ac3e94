//! What each pure instruction computes, for the constant folder and the simulator alike.

/// Applies `|sources| body`, with a closure of its own for each listed value of `$name` so that the
/// body's tests of it fold away. All other values share one closure.
macro_rules! specialise {
    ($apply:ident, $name:ident in [$($value:path),*], |$sources:pat_param| $body:expr) => {
        match $name {
            $($value => $apply.apply(move |$sources| {
                let $name = $value;
                $body
            }),)*
            _ => $apply.apply(move |$sources| $body),
        }
    };
}

mod atomic;
mod bulk;
mod compare;
mod convert;
mod exact;
mod float;
mod integer;
mod intrinsics;
#[cfg(test)]
mod tests;

pub use atomic::atomic_update;
pub use bulk::bulk_update;
pub use intrinsics::with_carry;

use crate::{Op, Role};

/// Receives an instruction's meaning as a closure, so that a loop around it can be compiled for
/// that one instruction.
pub trait Apply {
    /// What is made of the closure.
    type Output;

    /// Takes the function from an instruction's sources to its result. Spare sources are ignored.
    fn apply(self, f: impl Fn([u64; 4]) -> u64 + Copy + Send + Sync + 'static) -> Self::Output;
}

/// Hands `apply` the function that `op` computes.
///
/// Sources are bit patterns, in the order in which they are written, with vectors flattened. Only
/// the low bits that an operand's type has count. The result is zero-extended from the width of
/// its type, except that `cvt` to `s8` or `s16` is sign-extended to 32 bits. The two
/// predicates of `SetpBoth` are its two lowest bits.
///
/// Where PTX leaves a result open, it is the same on every host: integer division or remainder by
/// zero gives all ones, arithmetic gives one NaN for each type whatever the sources' payloads, and
/// an approximate instruction gives a result within its error bound, not the hardware's bits.
///
/// Gives `None` if `op` is illegal or not pure, has several results (`Unpack`, `Unpack4`), or
/// depends on the address map (`Cvta`, `Isspacep`) or an mbarrier's token.
pub fn meaning<A: Apply>(op: Op, apply: A) -> Option<A::Output> {
    let form = op.form();
    if form.illegal.is_some() || op.creates_policy() {
        return None;
    }
    let ty = form.operands.first()?.ty;
    match op {
        Op::Setp { .. }
        | Op::SetpBoth { .. }
        | Op::Set { .. }
        | Op::Slct { .. }
        | Op::Testp { .. } => compare::meaning(op, apply),
        Op::Cvt { .. } => convert::meaning(op, apply),
        Op::Mov { .. } | Op::Selp { .. } => integer::bitwise(op, ty, apply),
        _ if ty.is_float() => float::meaning(op, ty, apply),
        _ if ty.is_integer() => integer::arithmetic(op, ty, apply),
        _ => integer::bitwise(op, ty, apply),
    }
}

/// The result of `op` on these sources, as [`meaning`] defines it.
///
/// Also gives `None` if the hardware only approximates `op`, or the number of sources is wrong.
pub fn evaluate(op: Op, args: &[u64]) -> Option<u64> {
    let form = op.form();
    let sources = form.operands.iter().filter(|slot| slot.role == Role::Source);
    if form.approximate || sources.map(|slot| slot.width()).sum::<usize>() != args.len() {
        return None;
    }
    meaning(op, Once(std::array::from_fn(|index| args.get(index).copied().unwrap_or(0))))
}

struct Once([u64; 4]);

impl Apply for Once {
    type Output = u64;

    fn apply(self, f: impl Fn([u64; 4]) -> u64) -> u64 {
        f(self.0)
    }
}
