//! What each pass over loops does: the same kernel without it and with it.

use super::kit::{HERE, Kit, body, run};
use super::passes::{compact, compare};
use crate::lower::Passes;
use ptx_dsl_ir::Type::*;
use ptx_dsl_ir::{CacheLevel, Compare, Op, Space};

#[test]
fn rotation_moves_the_test_to_the_end() {
    insta::assert_snapshot!(compare([Passes { rotate: false, ..compact() }, compact()], |kit| {
        let (first, limit) = (kit.scalar("first", U32), kit.scalar("limit", U32));
        let power = kit.join(&[(kit.block, vec![first])])[0];
        let (header, more) = (kit.block, kit.less(power, limit));
        let finished = kit.fork(more);
        let next = kit.with(Op::mul(U32), power, 3);
        kit.function.jump(kit.block, header, &[next]);
        kit.block = finished;
        kit.output(power);
    }));
}

#[test]
fn unrolling_makes_a_counter_constant() {
    insta::assert_snapshot!(compare([compact(), Passes { unroll: true, ..compact() }], |kit| {
        let (value, three) = (kit.scalar("value", U32), kit.constant(U32, 3));
        let folded = kit.count_to(three, &[value], |kit, i, state| {
            let shifted = kit.op(Op::Shr { ty: U32 }, &[value, i]);
            vec![kit.op(Op::add(U32), &[state[0], shifted])]
        });
        kit.output(folded[0]);
    }));
}

/// Copies column `column` of `x`, whose rows are `n` long, to `y`.
fn copy_column(kit: &mut Kit, after_each: fn(&mut Kit)) {
    let ([x, y], [n, column]) =
        (["x", "y"].map(|name| kit.slice(name)), ["n", "column"].map(|n| kit.scalar(n, U64)));
    kit.count_to(y.1, &[], |kit, i, _| {
        let row = kit.op(Op::mul(U64), &[i, n]);
        let index = kit.op(Op::add(U64), &[row, column]);
        let value = kit.load(x, index, "x");
        kit.store(y, i, value, "y");
        after_each(kit);
        vec![]
    });
}

#[test]
fn versioning_tests_the_ends_and_then_runs_without_checks() {
    let passes = [compact(), Passes { version: true, ..compact() }];
    insta::assert_snapshot!(compare(passes, |kit| copy_column(kit, |_| ())));
}

#[test]
fn a_versioned_loop_is_exact_at_every_length() {
    let mut kit = Kit::new(1);
    copy_column(&mut kit, |_| ());
    let output = kit.compile(Passes { version: true, ..compact() });
    // Beside ordinary strides, one that falls and ones whose products wrap back into bounds.
    for n in [0, 1, 3, u64::MAX, 1 << 32, 1 << 62, (1 << 63) + 1] {
        for (rounds, column) in (0..18).flat_map(|rounds| [0, 8].map(|column| (rounds, column))) {
            let mut slices = [(100..116).collect(), vec![0; rounds]];
            let failed = run(&output, &mut slices, &[n, column]).unwrap();
            let indices = (0..rounds as u64).map(|i| i.wrapping_mul(n).wrapping_add(column));
            let bad = indices.clone().find(|&index| index >= 16);
            assert_eq!(failed, bad.map(|index| ("x".into(), [index, 16])), "{n} {rounds}");
            let mut copied: Vec<_> =
                indices.take_while(|&i| i < 16).map(|i| 100 + i as u32).collect();
            copied.resize(rounds, 0);
            assert_eq!(slices[1], copied, "{n} {rounds}");
        }
    }
}

#[test]
fn a_loop_with_a_barrier_gets_pointers_but_no_second_version() {
    let with = Passes { version: true, pointers: true, ..compact() };
    insta::assert_snapshot!(compare([compact(), with], |kit| {
        copy_column(kit, |kit| {
            let zero = kit.constant(U32, 0);
            kit.effect(Op::BarSync { aligned: true }, &[zero]);
        });
    }));
}

#[test]
fn a_prefetch_leaves_a_loop_its_pointers() {
    let mut kit = Kit::new(1);
    copy_column(&mut kit, |kit| {
        let address = kit.scalar("ahead", U64);
        kit.effect(Op::Prefetch { space: Space::Global, level: CacheLevel::L2 }, &[address]);
    });
    let text = body(&kit.compile(Passes { pointers: true, ..compact() }));
    assert!(text.contains("[%pointer]"), "{text}");
}

#[test]
fn a_counter_that_goes_round_needs_no_check() {
    for (end, checks) in [(3, 0), (4, 1)] {
        let mut kit = Kit::new(1);
        let (n, zero, three) = (kit.scalar("n", U32), kit.constant(U32, 0), kit.constant(U32, 3));
        kit.count_to(n, &[zero], |kit, _, stage| {
            let (ok, site) = (kit.less(stage[0], three), kit.site("stage"));
            kit.function.check(kit.block, ok, site, &[], HERE);
            kit.output(stage[0]);
            let next = kit.with(Op::add(U32), stage[0], 1);
            let wraps = kit.with(Op::setp(Compare::Eq, U32), next, end);
            vec![kit.op(Op::Selp { ty: B32 }, &[zero, next, wraps])]
        });
        let output = kit.compile(compact());
        assert_eq!(output.checks.len(), checks, "{}", body(&output));
    }
}
