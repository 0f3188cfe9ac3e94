//! Recursion, indirect calls and indexed branches.

use ptx_sim::Class;

use crate::case::{Case, case};

/// `triangle` adds its argument, kept in a register over the call, to the result for one less.
const FUNCTIONS: &str = "
    .func (.param .b32 result) triangle(.param .b32 argument) {
        .reg .b32 %n, %sum; .reg .pred %ends; .param .b32 less, rest;
        ld.param.b32 %n, [argument];
        st.param.b32 [result], 0;
        setp.eq.u32 %ends, %n, 0;
        @%ends ret;
        sub.u32 %sum, %n, 1;
        st.param.b32 [less], %sum;
        call (rest), triangle, (less);
        ld.param.b32 %sum, [rest];
        add.u32 %sum, %sum, %n;
        st.param.b32 [result], %sum;
    }
    .func nothing() {}
    .global .u64 table[3] = {triangle, nothing, generic(table)+8};";

fn call_through_table(offset: u32, argument: &str) -> Case {
    case(&format!(
        "ld.global.u64 %d0, [table+{offset}];
        .param .b32 a, b; st.param.b32 [a], {argument};
        shape: .callprototype (.param .b32 _) _ (.param .b32 _);
        call (b), %d0, (a), shape;
        ld.param.b32 %r0, [b]; activemask.b32 %r1; and.b32 %r0, %r0, %r1;
        st.global.u32 [%mine], %r0;"
    ))
    .declare(FUNCTIONS)
}

#[test]
fn lanes_recurse_to_their_own_depths_and_meet_again() {
    call_through_table(0, "%t").gives((0..32).map(|n| n * (n + 1) / 2));
}

#[test]
fn registers_are_passed_by_value_with_a_stack_and_without() {
    let functions = "
        .func (.reg .u32 sum, .reg .pred odd) count(.reg .u32 n, .reg .pred odd_start) {
            .reg .pred ends; .reg .u32 own;
            mov.u32 sum, 0; mov.pred odd, odd_start; mov.u32 own, n;
            setp.eq.u32 ends, n, 0;
            @ends ret;
            sub.u32 n, n, 1; not.pred odd, odd;
            call (sum, odd), count, (n, odd);
            add.u32 sum, sum, own;
        }
        .func (.reg .u32 less) decrement(.reg .u32 n) { sub.u32 n, n, 1; mov.u32 less, n; }
        .func (.reg .u32 less) same(.reg .u32 n);
        .alias same, decrement;";
    let stored = |body| case(&format!("{body} st.u32 [%mine], %r0;")).declare(functions);
    stored("mov.pred %p0, 0; call (%r0, %p0), count, (%t, %p0); @%p0 add.u32 %r0, %r0, 1000;")
        .gives((0..32).map(|n| n * (n + 1) / 2 + n % 2 * 1000));
    stored("call (%r0), decrement, (50); @%first call (%r0), same, (%r0); add.u32 %r0, %r0, %t;")
        .gives([48, 50, 51]);
}

#[test]
fn endless_recursion_is_refused() {
    let error = call_through_table(0, "-1").error().to_string();
    assert!(error.contains("a stack of over 16384 bytes"), "{error}");
}

#[test]
fn a_jump_needs_somewhere_to_go() {
    call_through_table(8, "%t").faults(Class::OutOfBounds, "not those of its function");
    call_through_table(16, "%t").faults(Class::OutOfBounds, "the module has no function");
    let branch = case(
        "both: .branchtargets one, two; brx.idx %t, both;
        two: st.global.u32 [%mine], 5; one:",
    );
    branch.clone().shape(1, 2).gives([0, 5]);
    branch.faults(Class::OutOfBounds, "takes target 2 of 2");
}

#[test]
fn an_indexed_branch_in_an_endless_loop_meets_the_step_limit() {
    let mut kernel = case("only: .branchtargets again; mov.u32 %r0, 0; again: brx.idx %r0, only;");
    kernel.options.step_limit = 100_000;
    assert!(matches!(kernel.error(), ptx_sim::Error::StepLimit { .. }));
}
