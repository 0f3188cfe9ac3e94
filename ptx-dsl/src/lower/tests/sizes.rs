//! The passes that make indices cheap: the same kernel without each and with it.

use super::kit::{Kit, body, run};
use super::passes::{compact, compare};
use crate::lower::Passes;
use ptx_dsl_ir::Type::*;
use ptx_dsl_ir::{AtomicOp, Op, Space};

/// Adds `x[row * width + column]` over an image into `x[0]`.
fn sum_image(kit: &mut Kit) {
    let (x, [height, width]) = (kit.slice("x"), ["height", "width"].map(|n| kit.scalar(n, U64)));
    let (zero, first) = (kit.constant(U32, 0), kit.constant(U64, 0));
    let sum = kit.count_to(height, &[zero], |kit, row, sum| {
        kit.count_to(width, sum, |kit, column, sum| {
            let start = kit.op(Op::mul(U64), &[row, width]);
            let index = kit.op(Op::add(U64), &[start, column]);
            let value = kit.load(x, index, "pixel");
            vec![kit.op(Op::add(U32), &[sum[0], value])]
        })
    });
    kit.store(x, first, sum[0], "sum");
}

#[test]
fn one_test_of_the_sizes_stands_for_the_checks() {
    let passes = [compact(), Passes { specialise: true, ..compact() }];
    insta::assert_snapshot!(compare(passes, sum_image));
}

#[test]
fn unusual_sizes_fail_exactly_or_not_at_all() {
    let mut kit = Kit::new(1);
    sum_image(&mut kit);
    let output = kit.compile(Passes::default());
    assert!(body(&output).contains("%usual_sizes"));
    for (height, width, length, expected) in [
        (3, 5, 15, Ok(15)),
        (3, 5, 14, Err(("pixel", [14, 14]))),
        (0, u64::MAX, 1, Ok(0)),
        (0, 0, 0, Err(("sum", [0, 0]))),
        // Products that are 0 in 32 bits, and in 64.
        (1 << 16, 1 << 16, 6, Err(("pixel", [6, 6]))),
        (1 << 32, 1 << 32, 6, Err(("pixel", [6, 6]))),
    ] {
        let mut slices = [vec![1; length]];
        let failed = run(&output, &mut slices, &[height, width]).unwrap();
        let failed = failed.as_ref().map(|(label, values)| (&label[..], *values));
        assert_eq!(failed.map_or_else(|| Ok(slices[0][0]), Err), expected, "{height} x {width}");
    }
}

/// Adds the neighbours `x[row * width + column - 1 ..= column]` that are inside their row.
fn stencil(kit: &mut Kit) {
    let x = kit.slice("x");
    let [row, column, width] = ["row", "column", "width"].map(|name| {
        let size = kit.scalar(name, U32);
        let small = kit.with(Op::Shr { ty: U32 }, size, 1);
        kit.widen(small)
    });
    let mut sum = kit.constant(U32, 0);
    for back in [1, 0] {
        let column = kit.with(Op::sub(U64), column, back);
        let inside = kit.less(column, width);
        let outside = kit.fork(inside);
        let start = kit.op(Op::mul(U64), &[row, width]);
        let index = kit.op(Op::add(U64), &[start, column]);
        let value = kit.load(x, index, "x");
        let more = kit.op(Op::add(U32), &[sum, value]);
        sum = kit.join(&[(kit.block, vec![more]), (outside, vec![sum])])[0];
    }
    kit.output(sum);
}

#[test]
fn hoisting_lets_conditional_loads_share_an_address() {
    let with = Passes { guard: false, ..compact() };
    insta::assert_snapshot!(compare([Passes { hoist: false, ..with }, with], stencil));
}

#[test]
fn guards_let_conditional_loads_share_a_branch() {
    insta::assert_snapshot!(compare([Passes { guard: false, ..compact() }, compact()], stencil));
}

#[test]
fn a_difference_of_small_numbers_is_compared_in_32_bits() {
    for (narrow, expected) in [(false, "sub.u64"), (true, "sub.u32")] {
        let mut kit = Kit::new(128);
        let (thread, limit) = (kit.thread(), kit.constant(U64, 100));
        let thread = kit.widen(thread);
        let left = kit.with(Op::sub(U64), thread, 2);
        let inside = kit.less(left, limit);
        let outside = kit.fork(inside);
        kit.function.exit(outside);
        kit.output(thread);
        let text = body(&kit.compile(Passes { narrow, ..compact() }));
        assert!(text.contains(expected) && text.matches("sub.").count() == 1, "{text}");
    }
}

#[test]
fn a_wide_division_has_a_narrow_path_that_its_remainder_shares() {
    let build = |kit: &mut Kit| {
        let (out, [a, b]) = (kit.slice("out"), ["a", "b"].map(|name| kit.scalar(name, U64)));
        for (offset, op) in [(0, Op::div(S64)), (8, Op::Rem { ty: S64 })] {
            let (result, address) = (kit.op(op, &[a, b]), kit.with(Op::add(U64), out.0, offset));
            kit.effect(Op::st(Space::Global, U64), &[address, result]);
        }
    };
    insta::assert_snapshot!(compare([Passes { division: false, ..compact() }, compact()], build));
    let mut kit = Kit::new(1);
    build(&mut kit);
    let output = kit.compile(Passes::default());
    let edges = [7, -7, (1 << 32) - 1, 1 << 32, i64::MAX];
    for (a, b) in edges.iter().flat_map(|&a| edges.map(|b| (a, b))) {
        let mut slices = [vec![0; 4]];
        assert_eq!(run(&output, &mut slices, &[a as u64, b as u64]), Ok(None));
        assert_eq!(slices[0], bytemuck::cast_slice::<i64, u32>(&[a / b, a % b]), "{a} / {b}");
    }
}

#[test]
fn an_atomic_whose_old_value_is_unused_is_a_reduction() {
    for (used, expected) in [(false, "red.global.add"), (true, "atom.global.add")] {
        let mut kit = Kit::new(1);
        let (x, value) = (kit.slice("x"), kit.scalar("value", F32));
        let old = kit.op(Op::atom(Space::Global, AtomicOp::Add, F32), &[x.0, value]);
        if used {
            kit.output(old);
        }
        assert!(body(&kit.compile(Passes::default())).contains(expected));
    }
}
