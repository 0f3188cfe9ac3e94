//! The shapes that checks take.

use super::kit::{Kit, body, run};
use super::passes::compact;
use crate::lower::Passes;
use ptx_dsl_ir::Type::*;
use ptx_dsl_ir::{Compare, Op, Scope, Semantics, Space};

#[test]
fn independent_loads_follow_one_branch() {
    let mut kit = Kit::new(128);
    let ([x, y, z], thread) = (["x", "y", "z"].map(|name| kit.slice(name)), kit.thread());
    let i = kit.widen(thread);
    let (a, b) = (kit.load(x, i, "x"), kit.load(y, i, "y"));
    let sum = kit.marked(Op::add(U32), &[a, b], Some(U32));
    kit.store(z, i, sum, "z");
    insta::assert_snapshot!(kit.compile(Passes::default()).module.print(false));
}

#[test]
fn a_load_that_a_check_needs_is_predicated() {
    let mut kit = Kit::new(128);
    let ([indices, x], i) = (["indices", "x"].map(|name| kit.slice(name)), kit.scalar("i", U64));
    let j = kit.load(indices, i, "indices");
    let j = kit.widen(j);
    let value = kit.load(x, j, "x");
    kit.output(value);
    insta::assert_snapshot!(body(&kit.compile(Passes::default())));
}

#[test]
fn stores_before_a_failure_happen_and_later_ones_do_not() {
    let mut kit = Kit::new(1);
    let (x, seven) = (kit.slice("x"), kit.constant(U32, 7));
    for name in ["i", "j", "k"] {
        let index = kit.scalar(name, U64);
        kit.store(x, index, seven, name);
    }
    let output = kit.compile(compact());
    assert_eq!(body(&output).matches("bra").count(), 1);
    let mut slices = [vec![0; 3]];
    assert_eq!(run(&output, &mut slices, &[2, 3, 0]), Ok(Some(("j".into(), [3, 3]))));
    assert_eq!(slices[0], [0, 0, 7]);
}

#[test]
fn a_failed_load_is_not_reported_as_the_overflow_that_it_causes() {
    let mut kit = Kit::new(1);
    let (x, i, one) = (kit.slice("x"), kit.scalar("i", U64), kit.constant(U32, 1));
    let loaded = kit.load(x, i, "first");
    let before = kit.marked(Op::sub(U32), &[loaded, one], Some(U32));
    let j = kit.widen(before);
    kit.store(x, j, one, "second");
    let failed = run(&kit.compile(Passes::default()), &mut [vec![1]], &[4]);
    assert_eq!(failed, Ok(Some(("first".into(), [4, 1]))));
}

/// Sums `x[indices[i]]` for `i` below `n`, which is cut to 32 bits if `bounded`.
fn gathered_sum(bounded: bool) -> Kit {
    let mut kit = Kit::new(1);
    let ([indices, x], n) = (["indices", "x"].map(|name| kit.slice(name)), kit.scalar("n", U64));
    let n = kit.with(Op::And { ty: B64 }, n, if bounded { u32::MAX.into() } else { u64::MAX });
    let (zero, first) = (kit.constant(U32, 0), kit.constant(U64, 0));
    let sum = kit.count_to(n, &[zero], |kit, i, state| {
        let j = kit.load(indices, i, "indices");
        let j = kit.widen(j);
        let (value, sum) = (kit.load(x, j, "x"), kit.named("sum", state[0]));
        vec![kit.op(Op::add(U32), &[sum, value])]
    });
    kit.store(x, first, sum[0], "result");
    kit
}

#[test]
fn a_loop_without_effects_starts_again_to_find_its_first_failure() {
    let output = gathered_sum(true).compile(Passes { specialise: false, ..Passes::default() });
    insta::assert_snapshot!(body(&output));
    let mut slices = [vec![1, 9, 8, 0, 1], vec![10, 20]];
    assert_eq!(run(&output, &mut slices, &[5]), Ok(Some(("x".into(), [9, 2]))));
    assert_eq!(slices[1], [10, 20]);
}

#[test]
fn a_loop_to_a_wrapped_limit_stops_at_its_first_failure() {
    let output = gathered_sum(false).compile(Passes::default());
    let failed = run(&output, &mut [vec![0, 1], vec![10, 20]], &[u64::MAX]);
    assert_eq!(failed, Ok(Some(("indices".into(), [2, 2]))));
}

#[test]
fn a_kernel_that_polls_publishes_and_then_traps() {
    let mut kit = Kit::new(1);
    let (flags, i) = (kit.slice("flags"), kit.scalar("i", U64));
    let address = kit.element(flags, i, "flags");
    kit.join(&[(kit.block, vec![])]);
    let header = kit.block;
    let poll = Op::load(Some(Semantics::Acquire), Some(Scope::Gpu), Space::Global, None, U32);
    let flag = kit.op(poll, &[address]);
    let set = kit.with(Op::setp(Compare::Ne, U32), flag, 0);
    let again = kit.fork(set);
    kit.function.jump(again, header, &[]);
    let output = kit.compile(Passes::default());
    assert!(output.failure_traps);
    assert_eq!(run(&output, &mut [vec![1]], &[3]), Ok(Some(("flags".into(), [3, 1]))));
    insta::assert_snapshot!(output.module.print(false));
}

#[test]
fn a_failure_traps_only_where_something_could_wait_for_the_thread() {
    for (op, operands, traps) in [
        (Op::BarSync { aligned: true }, 1, false),
        (Op::BarSync { aligned: true }, 2, true),
        (Op::MbarrierInit { space: Space::Shared }, 2, true),
    ] {
        let mut kit = gathered_sum(true);
        let operand = kit.scalar("operand", U32);
        kit.effect(op, &vec![operand; operands]);
        assert_eq!(kit.compile(Passes::default()).failure_traps, traps, "{op}");
    }
}
