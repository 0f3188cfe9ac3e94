//! Faults, and where they are said to be.

use ptx_sim::Class::*;
use ptx_sim::Error;

use crate::case::{case, text};

#[test]
fn a_stray_access_names_its_thread_and_line() {
    let kernel = case("st.global.u32 [%mine+3800], 1;").shape(3, 32);
    let fault = kernel.faults(OutOfBounds, "a write of 4 bytes at `output[4096]`");
    let site = fault.locations[0].site.clone();
    assert!(text(&fault).contains("at offset 4096 of the 4096 bytes"), "{fault}");
    assert_eq!((site.block, site.thread), ([2, 0, 0], [10, 0, 0]));
    let line =
        kernel.ptx().lines().nth(site.ptx_line as usize - 1).map(|line| line.trim().to_owned());
    assert_eq!(line, Some(site.instruction));
}

#[test]
fn every_space_has_bounds_and_alignment() {
    case("ld.global.u32 %r0, [%in+-4];").faults(OutOfBounds, "offset -4");
    case("mov.u64 %d0, 0;\nld.u32 %r0, [%d0];").faults(OutOfBounds, "near no live allocation");
    case("ld.shared.u32 %r0, [%slot+4096];").faults(OutOfBounds, "out of bounds");
    case(".local .b32 frame;\nst.local.u32 [frame+4], 0;").faults(OutOfBounds, "out of bounds");
    case("ld.u32 %r0, [%map+128];").faults(OutOfBounds, "param memory");
    case("st.u32 [%map], 0;").faults(OutOfBounds, "read-only");
    case("red.add.u32 [%map], 1;").faults(OutOfBounds, "global and shared memory only");
    case("ld.shared.u16 %h0, [tile+1];").faults(Misaligned, "aligned to 2");
    case("red.global.add.u32 [%out+2], 1;").faults(Misaligned, "aligned to 4");
    let fault = case("ld.global.v2.u32 {%r0, %r1}, [%mine];").faults(Misaligned, "at 4 mod 8");
    assert_eq!(fault.locations[0].site.thread, [1, 0, 0]);
}

#[test]
fn a_result_that_must_fit_names_its_type_and_operands() {
    let fault = case(
        "mul.lo.s32 %r0, %t, 10000;
        mul.lo.s32 %r1, %r0, 65536; //@ fits s32",
    )
    .faults(Overflow, "`mul` of 40000 and 65536 does not fit in i32");
    assert_eq!(fault.locations[0].site.thread, [4, 0, 0]);

    case("sub.u32 %r0, %t, 1; //@ fits u32").faults(Overflow, "0 and 1 does not fit in u32");
    case("add.u32 %r0, %t, 230; //@ fits u8").faults(Overflow, "26 and 230 does not fit in u8");
    case("mov.u64 %d0, -1;\nmul.lo.u64 %d0, %d0, %d0; //@ fits u64").faults(Overflow, "u64");
    case("mov.u32 %r0, 0x80000000;\nneg.s32 %r0, %r0; //@ fits s32")
        .faults(Overflow, "-2147483648");
}

#[test]
fn negative_results_and_idle_lanes_do_not_overflow() {
    case(
        "@!%first sub.u32 %r0, %t, 1; //@ fits u32
        mul.lo.s32 %r0, %t, -4; //@ fits s8
        st.global.u32 [%mine], %r0;",
    )
    .gives((0..32).map(|t: u32| (4 * t).wrapping_neg()));
}

#[test]
fn the_users_frame_comes_first() {
    let kernel = case(
        ".loc 1 30 5
        .loc 1 12 9, function_name name, inlined_at 1 30 5
        .loc 2 77 1, function_name name, inlined_at 1 12 9
        trap;",
    )
    .declare(".file 1 \"src/main.rs\"\n.file 2 \"tiles/src/ring.rs\"");
    let expected = "  --> src/main.rs:12:9
  via tiles/src/ring.rs:77:1
  via src/main.rs:30:5
  PTX line 26: trap;
  in thread [0, 0, 0] of block [0, 0, 0] of `test`";
    assert_eq!(kernel.faults(Trap, "trap").locations[0].site.to_string(), expected);
}

#[test]
fn an_unmodelled_instruction_is_an_error_only_if_reached() {
    let kernel = case("setp.eq.u32 %p0, %t, 40;\n@%p0 pmevent 1;\nst.global.u32 [%out], 1;");
    kernel.clone().unchecked().gives([1]);
    let error = kernel.shape(1, 64).error();
    assert!(
        matches!(&error, Error::Unmodelled { site, .. } if site.thread == [40, 0, 0]),
        "{error}"
    );
    assert!(error.to_string().contains("does not model `pmevent`"), "{error}");
}

#[test]
fn a_refusal_names_what_is_lacking() {
    for (code, words) in [
        ("mov.u32 %r0, %pm0;", "`%pm0`"),
        ("{ .reg .b128 wide; mov.b128 wide, {%in, %out}; }", "`mov.b128`"),
        ("vabsdiff4.u32.u32.u32 %r0.b0, %t, %t, %t;", "`vabsdiff4.u32.u32.u32`"),
    ] {
        let error = case(code).error().to_string();
        assert!(error.contains(&format!("does not model {words}")), "{error}");
    }
}

#[test]
fn an_endless_loop_meets_the_step_limit() {
    let mut kernel = case("again:\nbra again;").shape(3, 64);
    kernel.options.step_limit = 100_000;
    let Error::StepLimit { limit, site } = kernel.error() else { panic!("{}", kernel.error()) };
    assert_eq!((limit, site.instruction.as_str()), (100_000, "bra again;"));
}

#[test]
fn the_step_limit_does_not_bound_the_grid() {
    let mut kernel = case("st.global.u32 [%mine], 1;").shape(2000, 1);
    kernel.options.step_limit = 1000;
    kernel.gives([1; 2000]);
}

#[test]
fn a_texture_reference_is_refused_only_where_it_is_used() {
    let kernel = case(
        ".reg .v4 .u32 %v; mov.v4.u32 %v, %tid; setp.eq.u32 %p0, %v.x, 32;
        @%p0 tex.1d.v4.u32.s32 %v, [image, {%t}]; st.u32 [%mine], %v.x;",
    )
    .declare(
        ".global .texref image; .global .surfref canvas;
        .global .samplerref nearest = {filter_mode = nearest};",
    );
    kernel.gives(0..32);
    let error = kernel.shape(1, 33).error().to_string();
    assert!(error.contains("does not model `tex.1d.v4.u32.s32`"), "{error}");
}

#[test]
fn the_checkers_history_has_a_limit() {
    // A byte from each KiB takes a whole page of history.
    let mut kernel = case(
        "mov.u32 %r0, 0; mov.u64 %d0, wide;
        again: ld.global.u8 %r1, [%d0]; add.u64 %d0, %d0, 1024; add.u32 %r0, %r0, 1;
        setp.lt.u32 %p0, %r0, 61440; @%p0 bra again;",
    )
    .declare(".global .b8 wide[62914560];");
    kernel.output();
    kernel.options.memory_limit = 64 << 20;
    assert_eq!(kernel.error(), ptx_sim::Error::HistoryLimit { limit: 64 << 20 });
    kernel.unchecked().output();
}
