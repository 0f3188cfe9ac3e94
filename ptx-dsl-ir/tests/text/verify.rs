use crate::{HEADER, kernel};
use ptx_dsl_ir::*;

#[track_caller]
fn rejection(text: &str) -> VerifyError {
    verify(&parse(text).unwrap()).expect_err(text)
}

#[test]
fn an_error_names_the_instruction_and_its_line() {
    assert_eq!(
        rejection(&kernel("ret;\nadd.u32 %r0, %r1, %f;")).to_string(),
        "line 7: `add.u32` in `k`: operand 3: expected `.u32`, and `%f` is `.f32`"
    );
}

#[test]
fn an_error_is_found_in_the_text() {
    for (statements, place) in [
        ("add.u32 %r0, %r1, 1; /* add */ @%p add.u32 %r0, %r1, %f;", (6, 36)),
        ("ret;\n  bar.sync %f;", (7, 3)),
        ("ret;\n.local .align 3 .b8 odd[4];", (7, 21)),
        ("} .global .b8 few[1] = {1, 2}; .func g2() {", (6, 15)),
    ] {
        let text = format!("\u{feff}{}", kernel(statements));
        let error = rejection(&text).in_text(&text);
        assert_eq!((error.line, error.column), place, "{error}");
    }
}

#[test]
fn types_mix_where_ptx_lets_them() {
    let text = kernel(
        ".reg .u32 %u; add.s32 %u, %u, %r0; and.b32 %f, %f, %u; add.f32 %r0, %f, 1.0;
        ld.global.s8 %u, [%d]; st.shared.u16 [%u], %d; cvt.u64.u32 %d, %tid.x; ld.u32 %u, [s];
        mov.u32 %u, s; cp.async.ca.shared.global [s], [g], 4, !%p; call (%r0), f, (%d);",
    );
    assert_eq!(verify(&parse(&text).unwrap()), Ok(()));
}

#[test]
fn faulty_instructions_are_rejected() {
    for (statement, message) in [
        ("add.b32 %r0, %r0, %r0;", "it does not take this type"),
        ("add.u32 %r0, %r0;", "it takes 3 operands, and has 2"),
        ("bar.sync;", "it takes 1 to 2 operands, and has 0"),
        ("@%r0 ret;", "its guard: expected `.pred`, and `%r0` is `.b32`"),
        ("mov.u32 1, %r0;", "operand 1: expected a register to write"),
        ("mov.u32 %d, %r0;", "operand 1: expected `.u32`, and `%d` is `.b64`"),
        ("mov.u32 %r0, !%p;", "operand 2: only a predicate takes `!`"),
        ("mov.u32 %r0, g;", "operand 2: the address of `g` is not a `.u32`"),
        ("add.u32 %r0, %tid.x, 1;", "operand 2: read `%tid.x` with `mov` first"),
        ("add.u64 %d, g, 1;", "operand 2: take the address of `g` with `mov` first"),
        ("neg.f16x2 %r0, 0;", "operand 2: PTX has no `.f16x2` constants; use a register"),
        ("ld.u32 %r0, %d;", "operand 2: expected an address in brackets"),
        ("ld.u32 %r0, [%d+0x80000000];", "operand 2: the offset 2147483648 does not fit 32 bits"),
        ("ld.global.u32 %r0, [s];", "operand 2: `s` is in `.shared`, not `.global`"),
        ("ld.u32 %r0, [%r1];", "operand 2: `%r1` is `.b32`, which cannot hold a generic address"),
        ("ld.v4.u32 {%r0, %r1}, [%d];", "operand 1: expected 4 values in braces"),
        ("ld.v2.u32 {%r0, %d}, [%d];", "operand 1: its registers differ in width"),
        ("st.param.u64 [a], %d;", "a function cannot write its own parameters"),
        ("cp.async.wait_group %r0;", "operand 1: expected a constant"),
        ("cp.async.cg.shared.global [s], [g], 8;", "with `.cg` it copies 16 bytes"),
        ("bar.sync 16;", "barriers are numbered 0 to 15"),
        ("call k, (%d);", "`k` is a kernel, which only a host can launch"),
        ("call f, (%d);", "it has 0 results, and `f` has 1"),
        ("call (%r0), f, (%r1);", "argument 1: expected `.b64`, and `%r1` is `.b32`"),
        ("fence.acq_rel.gpu; //@ fits f32", "a result can only be marked to fit an integer"),
        (
            "elect.sync _|%p, -1;",
            "it needs sm_90, and the target is sm_80; on that target, test for lane 0",
        ),
        ("cvt.rn.satfinite.f16x2.f32 %r0, %f, %f;", "it needs PTX 8.1, and `.version` is 8.0"),
    ] {
        let error = rejection(&kernel(statement));
        assert_eq!((error.line, &*error.message), (6, message), "{statement}");
    }
}

#[test]
fn faulty_declarations_are_rejected() {
    for (items, message) in [
        (".shared .b8 s[];", "`s` needs a size, or must be `.extern`"),
        (".global .align 3 .b8 g;", "the alignment of `g` is not a power of two"),
        (".global .b8 g[1] = {1, 2};", "`g` has more initial values than elements"),
        (".local .b8 l;", "`l` cannot be declared in `.local` here"),
        (".shared .b8 s[4]; //@ region \"r\" 2 4 1", "the region `r` ends outside `s`"),
        (".entry k(.param .b8 a, .param .b8 a) {}", "in `k`: `a` is declared twice"),
        (".func f() .maxnreg 32 {}", "in `f`: only a kernel takes launch directives"),
        (".entry k() .reqntid 1 .maxntid 1 {}", "in `k`: `.reqntid` and `.maxntid` exclude"),
        (".entry k() .explicitcluster {}", "in `k`: its directives or parameters: it needs sm_90"),
    ] {
        let error = rejection(&format!("{HEADER}{items}")).to_string();
        assert!(error.starts_with(message), "{error}");
    }
    let old = HEADER.replace("8.0", "6.5");
    assert_eq!(rejection(&old).message, "sm_80 needs PTX 7.0, and `.version` is 6.5");
}

#[test]
fn faults_that_only_a_builder_can_make_are_rejected() {
    let valid = parse(&kernel("L: ld.global.b32 %r0, [g]; bra L;")).unwrap();
    let message = |damage: fn(&mut Function)| {
        let mut module = valid.clone();
        damage(&mut module.functions[1]);
        verify(&module).unwrap_err().message
    };
    assert_eq!(message(|k| k.registers.clear()), "operand 1: register 0 is not declared");
    assert_eq!(message(|k| k.labels.clear()), "label 0 is not declared");
    assert_eq!(message(|k| k.labels[0] = "a b".into()), "`a b` is not a PTX identifier");
    assert_eq!(message(|k| k.labels[0] = "%tid".into()), "`%tid` is a name that PTX reserves");
    assert_eq!(
        message(|k| k.statements.push(Statement::Label(Label(0)))),
        "the label `L` is placed twice"
    );
    assert_eq!(
        message(|k| drop(k.statements.remove(0))),
        "operand 1: the label `L` is never placed"
    );
    assert_eq!(
        message(|k| k.parameters[0].name = "g".into()),
        "operand 2: a name in the function hides the module's `g`"
    );
}
