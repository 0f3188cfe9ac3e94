//! Warp collectives, barriers and control flow.

use super::*;

macro_rules! thread_rows { ([$next:ident $($rest:ident)*] $($rows:tt)*) => { $next! { [$($rest)*] $($rows)*
    /// `d|p, a, lane, clamp, mask` reads a from another lane; p says whether that lane was in range.
    Shfl "shfl.sync" { mode: ShuffleMode => "b32" } =>
        form([dst(B32).shaped(Shape::Pair), src(B32), src(B32), src(B32), MASK]).convergent();
    /// `d, p, mask` reduces a predicate over a warp. `ty` is `B32` for a ballot, else `Pred`.
    Vote "vote.sync" { mode: VoteMode, ty: Type } =>
        form([dst(ty), src(Pred), MASK])
            .types(ty, if mode == VoteMode::Ballot { &[B32] } else { &[Pred] })
            .convergent();
    /// `d, a, mask` reduces an integer over a warp.
    Redux "redux.sync" { operation: AtomicOp, ty: Type } =>
        form([dst(ty), src(ty), MASK])
            .types(ty, match operation {
                AtomicOp::Add | AtomicOp::Min | AtomicOp::Max => &[U32, S32],
                AtomicOp::And | AtomicOp::Or | AtomicOp::Xor => &[B32],
                _ => &[],
            })
            .needs(ptx(7, 0).on(Sm80, "reduce with shuffles"))
            .convergent();
    /// `d, a, mask` gives the lanes that have the same a.
    MatchAny "match.any.sync" { ty: Type } =>
        form([dst(B32), src(ty), MASK]).types(ty, &[B32, B64]).convergent();
    /// `d|p, a, mask` says in p whether all lanes have the same a. If so d is those lanes, else 0.
    MatchAll "match.all.sync" { ty: Type } =>
        form([dst(B32).shaped(Shape::Pair), src(ty), MASK]).types(ty, &[B32, B64]).convergent();
    /// The lanes that run this instruction together.
    Activemask "activemask.b32" => form([dst(B32)]).needs(ptx(6, 2)).volatile().convergent();
    /// `d|p, mask` sets p in one lane of the mask, and d to that lane's number.
    Elect "elect.sync" =>
        form([dst(B32).shaped(Shape::Pair).or_sink(), MASK])
            .needs(ptx(8, 0).on(Sm90, "test for lane 0"))
            .convergent();
    /// `id{, threads}` waits at a barrier. Without `aligned`, a warp may arrive diverged.
    BarSync "barrier.sync" { aligned: bool } => barrier([src(U32), src(U32).optional()]);
    /// `id, threads` arrives at a barrier without waiting.
    BarArrive "barrier.arrive" { aligned: bool } => barrier([src(U32), src(U32)]);
    /// `d, id{, threads}, p` waits and reduces p. `ty` is `U32` for `popc`, else `Pred`.
    BarRed "barrier.red" { reduction: BarrierReduction, aligned: bool, ty: Type } =>
        barrier([dst(ty), src(U32), src(U32).optional(), src(Pred)])
            .types(ty, if reduction == BarrierReduction::Popc { &[U32] } else { &[Pred] });
    /// Waits for the lanes of a mask, and orders memory among them.
    BarWarpSync "bar.warp.sync" => barrier([MASK]);
    /// Sleeps for up to twice this many nanoseconds.
    Nanosleep "nanosleep.u32" => form([src(U32)]).needs(ptx(6, 3)).volatile();
    /// Jumps to a label. `uni` promises that all active lanes agree.
    Bra "bra" { uni: bool } => form([src(U64).shaped(Shape::Label)]).control();
    /// `index, (labels)` jumps to one of the labels, which the text lists in `.branchtargets`.
    Brx "brx.idx" { uni: bool } => form([src(U32), src(U64).shaped(Shape::List)]).control();
    /// `(results), function, (arguments)`. Both lists are always present here, even if empty. The
    /// function may be a register, for which the text has a `.callprototype`.
    Call "call" { uni: bool } =>
        form([dst(B64).shaped(Shape::List), src(U64).shaped(Shape::Function), src(B64).shaped(Shape::List)])
            .updates(Generic)
            .synchronises()
            .control();
    /// Returns to the caller, or ends the thread in a kernel.
    Ret "ret" => form([]).control();
    /// Ends the thread.
    Exit "exit" => form([]).control();
    /// Aborts the launch.
    Trap "trap" => form([]).control();
}}}
pub(super) use thread_rows;

pub(super) const MASK: Slot = src(B32);

pub(super) fn barrier<const N: usize>(operands: [Slot; N]) -> Form {
    form(operands).synchronises().convergent()
}
