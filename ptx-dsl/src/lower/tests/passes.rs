//! What each pass does: the same kernel without it and with it.

use super::kit::{Kit, body, run};
use crate::lower::Passes;
use ptx_dsl_ir::Type::*;
use ptx_dsl_ir::{Compare, Op, Space};

/// All but the passes that copy code, which would bury what the others do.
pub fn compact() -> Passes {
    Passes {
        specialise: false,
        unroll: false,
        version: false,
        pointers: false,
        ..Passes::default()
    }
}

fn off_and_on(switch_off: fn(&mut Passes), build: fn(&mut Kit)) -> String {
    let mut without = compact();
    switch_off(&mut without);
    compare([without, compact()], build)
}

pub fn compare(passes: [Passes; 2], build: fn(&mut Kit)) -> String {
    let [off, on] = passes.map(|passes| {
        let mut kit = Kit::new(128);
        build(&mut kit);
        body(&kit.compile(passes))
    });
    assert_ne!(off, on, "the pass made no difference");
    format!("// without\n{off}\n// with\n{on}")
}

#[test]
fn clean_sees_through_a_variable_that_nested_loops_never_change() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.clean = false,
        |kit| {
            let (n, five) = (kit.scalar("n", U32), kit.constant(U32, 5));
            let state = kit.count_to(n, &[five], |kit, _, state| {
                kit.count_to(n, state, |_, _, state| state.to_vec())
            });
            let product = kit.with(Op::mul(U32), state[0], 3);
            kit.output(product);
        }
    ));
}

#[test]
fn dead_code_loses_a_load_and_keeps_its_check() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.dead = false,
        |kit| {
            let (x, i) = (kit.slice("x"), kit.scalar("i", U64));
            kit.load(x, i, "x");
        }
    ));
}

#[test]
fn simplify_removes_the_checks_of_a_loop_over_the_shorter_slice() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.simplify = false,
        |kit| {
            let (x, y) = (kit.slice("x"), kit.slice("y"));
            let n = kit.op(Op::min(U64), &[x.1, y.1]);
            kit.count_to(n, &[], |kit, i, _| {
                let value = kit.load(x, i, "x");
                kit.store(y, i, value, "y");
                vec![]
            });
        }
    ));
}

#[test]
fn narrowing_counts_in_32_bits() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.narrow = false,
        |kit| {
            let (x, n) = (kit.slice("x"), kit.scalar("n", U32));
            let n = kit.widen(n);
            kit.count_to(n, &[], |kit, i, _| {
                let value = kit.op(Op::cvt(U32, U64), &[i]);
                kit.store(x, i, value, "x");
                vec![]
            });
        }
    ));
}

#[test]
fn select_replaces_a_small_diamond_and_drops_its_mark() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.select = false,
        |kit| {
            let (a, b) = (kit.scalar("a", U32), kit.scalar("b", U32));
            let less = kit.less(a, b);
            let otherwise = kit.fork(less);
            let sum = kit.marked(Op::add(U32), &[a, b], Some(U32));
            let chosen = kit.join(&[(kit.block, vec![sum]), (otherwise, vec![a])]);
            kit.output(chosen[0]);
        }
    ));
}

#[test]
fn threading_turns_the_tag_of_an_option_into_control_flow() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.thread = false,
        |kit| {
            let (x, i) = (kit.slice("x"), kit.scalar("i", U64));
            let inside = kit.less(i, x.1);
            let outside = kit.fork(inside);
            let value = kit.load(x, i, "x");
            let [none, some] = [0, 1].map(|tag| kit.constant(U32, tag));
            let nothing = kit.function.undefined(kit.function.class(value));
            let option =
                kit.join(&[(kit.block, vec![some, value]), (outside, vec![none, nothing])]);
            let is_some = kit.with(Op::setp(Compare::Eq, U32), option[0], 1);
            let skipped = kit.fork(is_some);
            kit.function.exit(skipped);
            kit.output(option[1]);
        }
    ));
}

#[test]
fn buried_offsets_move_into_the_address() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.address = false,
        |kit| {
            let (_, tile) = kit.function.allocate_shared(1024, 4, 4);
            let thread = kit.thread();
            for row in [0, 32, 64] {
                let index = kit.with(Op::add(U32), thread, row);
                let offset = kit.with(Op::mul(U32), index, 4);
                let address = kit.op(Op::add(U32), &[tile, offset]);
                kit.effect(Op::st(Space::Shared, U32), &[address, thread]);
            }
        }
    ));
}

#[test]
fn quotient_and_remainder_share_one_multiplication() {
    insta::assert_snapshot!(off_and_on(
        |passes| passes.division = false,
        |kit| {
            let n = kit.scalar("n", U32);
            let [quotient, remainder] =
                [Op::div(U32), Op::Rem { ty: U32 }].map(|op| kit.with(op, n, 10));
            let sum = kit.op(Op::add(U32), &[quotient, remainder]);
            kit.output(sum);
        }
    ));
}

#[test]
fn division_by_constants_is_exact_at_the_edges() {
    let near = |centre: u64| (-2..3).map(move |distance| centre.wrapping_add_signed(distance));
    let edges = || {
        [0, 7, 641, 1 << 31, 1 << 32, 1 << 63, u64::MAX / 3, 7u64.wrapping_neg()]
            .into_iter()
            .flat_map(near)
    };
    for ty in [U32, S32, U64, S64] {
        let divisors: Vec<u64> =
            edges().map(|bits| bits & ty.mask()).filter(|&bits| bits != 0).collect();
        let mut kit = Kit::new(1);
        let (out, n) = (kit.slice("out"), kit.scalar("n", U64));
        let n = kit.op(Op::cvt(ty, U64), &[n]);
        for (offset, &divisor) in (0..).step_by(8).zip(&divisors) {
            let (quotient, address) =
                (kit.with(Op::div(ty), n, divisor), kit.with(Op::add(U64), out.0, offset));
            kit.effect(Op::st(Space::Global, ty), &[address, quotient]);
        }
        let output = kit.compile(Passes::default());
        assert!(!body(&output).contains("div."));
        for n in edges() {
            let mut slices = [vec![0; 2 * divisors.len()]];
            assert_eq!(run(&output, &mut slices, &[n]), Ok(None));
            for (words, &divisor) in slices[0].chunks(2).zip(&divisors) {
                let expected = ptx_dsl_ir::evaluate(Op::div(ty), &[n, divisor]);
                assert_eq!(
                    Some(u64::from(words[0]) | u64::from(words[1]) << 32),
                    expected,
                    "{ty}: {n} / {divisor}"
                );
            }
        }
    }
}

#[test]
fn a_mark_stays_unless_the_result_is_known_to_fit() {
    let mut kit = Kit::new(128);
    let (thread, one, top) =
        (kit.thread(), kit.constant(U32, 1), kit.constant(U32, u32::MAX.into()));
    for (a, b) in [(thread, one), (thread, top), (top, one)] {
        let sum = kit.marked(Op::add(U32), &[a, b], Some(U32));
        kit.output(sum);
    }
    let module = kit.compile(Passes::default()).module;
    let sums = module.functions[0].instructions().filter(|sum| sum.op == Op::add(U32));
    assert_eq!(sums.map(|sum| sum.must_fit).collect::<Vec<_>>(), [None, Some(U32), Some(U32)]);
}

#[test]
fn select_forgets_the_range_that_a_value_owed_to_its_branch() {
    let mut kit = Kit::new(1);
    let (x, i) = (kit.slice("x"), kit.scalar("i", U64));
    let small = kit.with(Op::setp(Compare::Lt, U64), i, 1 << 40);
    let otherwise = kit.fork(small);
    let inside = kit.with(Op::add(U64), i, 1);
    let chosen = kit.join(&[(kit.block, vec![inside]), (otherwise, vec![i])]);
    let outside = kit.with(Op::add(U64), i, 1);
    let high = kit.with(Op::Shr { ty: U64 }, outside, 50);
    let value = kit.op(Op::cvt(U32, U64), &[chosen[0]]);
    kit.store(x, high, value, "x");
    let mut slices = [vec![0, 0]];
    assert_eq!(run(&kit.compile(Passes::default()), &mut slices, &[(1 << 50) + 7]), Ok(None));
    assert_eq!(slices[0], [0, 7]);
}
