//! Shuffles, votes, reductions and scans among the 32 lanes of a warp.
//!
//! Every lane that has not exited must make the same call. None of them orders memory accesses.

use super::thread::{ALL_LANES, block_threads};
use crate::stage::builder::{Builder, refuse, with};
use crate::stage::carry::{Leaf, Restore, Saved};
use crate::stage::raw::{Raw, bits_type};
use crate::value::compare::PartialOrd;
use crate::{Carry, Int, Number, Target, Val, lit};
use ptx_dsl_ir::{AtomicOp, Compare, Op, ShuffleMode, Type, VoteMode};

pub use crate::collective::warp::{exclusive_scan, scan};

impl Builder {
    fn shuffle(&mut self, mode: ShuffleMode, value: Raw, lane: Raw) -> Raw {
        let ty = value.ty;
        match ty.bits() {
            1 => {
                let integer = self.cast(value, Type::U32);
                let moved = self.shuffle(mode, integer, lane);
                self.compare(Compare::Ne, moved, Raw::u32(0))
            }
            64 => {
                let halves =
                    self.emit(Op::Unpack { ty: Type::B64 }, &[value], &[Type::U32; 2], None);
                let moved = [halves[0], halves[1]].map(|half| self.shuffle(mode, half, lane));
                self.op(Op::Pack { ty: Type::B64 }, ty, &moved)
            }
            16 if ty.is_float() => {
                let bits = self.reinterpret(value, Type::U16);
                let moved = self.shuffle(mode, bits, lane);
                self.reinterpret(moved, ty)
            }
            _ => {
                let last_lane = Raw::u32(if mode == ShuffleMode::Up { 0 } else { 31 });
                self.op(Op::Shfl { mode }, ty, &[value, lane, last_lane, ALL_LANES])
            }
        }
    }
}

#[track_caller]
fn exchange<T: Carry>(mode: ShuffleMode, mut value: T, operand: Val<usize>) -> T {
    operand.lt(&lit(32)).ensure(
        "a shuffle's lane, distance or mask must be below 32, but it is {}",
        &[operand.raw()],
    );
    let operand: Val<u32> = operand.cast();
    let mut leaves = Saved::of(&value);
    for leaf in &mut leaves {
        match leaf {
            Leaf::Value(raw) => *raw = with(|builder| builder.shuffle(mode, *raw, operand.raw())),
            Leaf::Fixed(_) | Leaf::Host(_) => {}
            _ => refuse("a reference cannot be shuffled: shuffle the value or the index"),
        }
    }
    Restore::apply(&leaves, &mut value);
    value
}

/// The value that `lane` has, of any type without references. That lane must not have exited.
/// PTX: `shfl.sync.idx`.
#[track_caller]
#[must_use]
pub fn shuffle<T: Carry>(value: T, lane: Val<usize>) -> T {
    exchange(ShuffleMode::Idx, value, lane)
}

/// The value from `distance` lanes below, or this lane's own if there is none. PTX: `shfl.sync.up`.
#[track_caller]
#[must_use]
pub fn shuffle_up<T: Carry>(value: T, distance: Val<usize>) -> T {
    exchange(ShuffleMode::Up, value, distance)
}

/// The value from `distance` lanes above, or this lane's own if that is past lane 31.
/// PTX: `shfl.sync.down`.
#[track_caller]
#[must_use]
pub fn shuffle_down<T: Carry>(value: T, distance: Val<usize>) -> T {
    exchange(ShuffleMode::Down, value, distance)
}

/// The value from the lane whose index is this one's xor `mask`. PTX: `shfl.sync.bfly`.
#[track_caller]
#[must_use]
pub fn shuffle_xor<T: Carry>(value: T, mask: Val<usize>) -> T {
    exchange(ShuffleMode::Bfly, value, mask)
}

/// Whether the condition holds in every lane. PTX: `vote.sync.all`.
#[track_caller]
#[must_use]
pub fn all(condition: Val<bool>) -> Val<bool> {
    Val::compute(Op::Vote { mode: VoteMode::All, ty: Type::Pred }, &[condition.raw(), ALL_LANES])
}

/// Whether the condition holds in some lane. PTX: `vote.sync.any`.
#[track_caller]
#[must_use]
pub fn any(condition: Val<bool>) -> Val<bool> {
    Val::compute(Op::Vote { mode: VoteMode::Any, ty: Type::Pred }, &[condition.raw(), ALL_LANES])
}

/// Bit `k` says whether the condition holds in lane `k`. PTX: `vote.sync.ballot`.
#[track_caller]
#[must_use]
pub fn ballot(condition: Val<bool>) -> Val<u32> {
    Val::compute(Op::Vote { mode: VoteMode::Ballot, ty: Type::B32 }, &[condition.raw(), ALL_LANES])
}

/// Bit `k` says whether lane `k` has the same number as this lane. PTX: `match.any.sync`.
#[track_caller]
#[must_use]
pub fn match_any<T: Int>(value: T) -> Val<u32> {
    let raw = value.into_val().raw();
    Val::compute(Op::MatchAny { ty: bits_type(raw.ty) }, &[raw, ALL_LANES])
}

/// Whether every lane has the same number. PTX: `match.all.sync`.
#[track_caller]
#[must_use]
pub fn match_all<T: Int>(value: T) -> Val<bool> {
    let raw = value.into_val().raw();
    let op = Op::MatchAll { ty: bits_type(raw.ty) };
    Val::from_raw(with(|b| b.emit(op, &[raw, ALL_LANES], &[Type::U32, Type::Pred], None)[1]))
}

/// Combines the values of all 32 lanes, none of which may have exited, and gives each the result.
/// `combine` must be associative and commutative. The order is fixed, so floats always round alike.
/// PTX: five rounds of `shfl.sync.bfly`.
#[track_caller]
#[must_use]
pub fn reduce<T: Carry + Copy>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    require_whole_warps();
    for mask in [16, 8, 4, 2, 1] {
        value = combine(value, shuffle_xor(value, lit(mask)));
    }
    value
}

#[track_caller]
pub(crate) fn require_whole_warps() {
    let threads = block_threads();
    if !threads.is_multiple_of(32) {
        refuse(format!(
            "a reduction or scan needs whole warps, but the block has {threads} threads"
        ));
    }
}

#[track_caller]
fn reduce_by<T: Number>(value: T, operation: AtomicOp, combine: impl Fn(T, T) -> T) -> T {
    let (raw, target) = (value.into_val().raw(), super::thread::target());
    if !matches!(raw.ty, Type::U32 | Type::S32) || !target.includes(Target::Sm80) {
        return reduce(value, combine);
    }
    require_whole_warps();
    let is_bitwise = matches!(operation, AtomicOp::And | AtomicOp::Or | AtomicOp::Xor);
    let ty = if is_bitwise { Type::B32 } else { raw.ty };
    T::from_val(Val::compute(Op::Redux { operation, ty }, &[raw, ALL_LANES]))
}

/// The sum, as by [`reduce`]. Integers wrap.
/// PTX: `redux.sync.add` for 32-bit integers from sm_80 on, else shuffles.
#[track_caller]
#[must_use]
pub fn sum<T: Number>(value: T) -> T {
    use crate::value::arithmetic::{Arithmetic, Overflow};
    reduce_by(value, AtomicOp::Add, |a, b| {
        T::from_val(a.into_val().arithmetic(Arithmetic::Add, Overflow::Wraps, b.into_val()))
    })
}

/// The least value, as by [`reduce`].
/// PTX: `redux.sync.min` for 32-bit integers from sm_80 on, else shuffles.
#[track_caller]
#[must_use]
pub fn min<T: Number>(value: T) -> T {
    reduce_by(value, AtomicOp::Min, T::min)
}

/// The greatest value, as by [`reduce`].
/// PTX: `redux.sync.max` for 32-bit integers from sm_80 on, else shuffles.
#[track_caller]
#[must_use]
pub fn max<T: Number>(value: T) -> T {
    reduce_by(value, AtomicOp::Max, T::max)
}

/// The bits that every lane has, as by [`reduce`].
/// PTX: `redux.sync.and` for 32-bit integers from sm_80 on, else shuffles.
#[track_caller]
#[must_use]
pub fn bit_and<T: Int>(value: T) -> T {
    reduce_by(value, AtomicOp::And, |a, b| a & b)
}

/// The bits that some lane has, as by [`reduce`].
/// PTX: `redux.sync.or` for 32-bit integers from sm_80 on, else shuffles.
#[track_caller]
#[must_use]
pub fn bit_or<T: Int>(value: T) -> T {
    reduce_by(value, AtomicOp::Or, |a, b| a | b)
}

/// The bits that an odd number of lanes have, as by [`reduce`].
/// PTX: `redux.sync.xor` for 32-bit integers from sm_80 on, else shuffles.
#[track_caller]
#[must_use]
pub fn bit_xor<T: Int>(value: T) -> T {
    reduce_by(value, AtomicOp::Xor, |a, b| a ^ b)
}
