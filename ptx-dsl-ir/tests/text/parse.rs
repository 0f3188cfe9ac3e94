use crate::{HEADER, TOUR, kernel};
use ptx_dsl_ir::*;

/// The kernel's instructions as the printer writes them.
fn instructions(module: &Module) -> Vec<String> {
    let function = module.kernels().next().unwrap();
    function.instructions().map(|item| item.display(module, function).to_string()).collect()
}

#[track_caller]
fn reads_as(statements: &str, expected: &[&str]) {
    let module = parse(&kernel(statements)).unwrap();
    assert_eq!(verify(&module), Ok(()));
    assert_eq!(instructions(&module), expected);
}

#[test]
fn other_spellings_mean_the_same() {
    reads_as("add.f32.ftz.rn %f, %f, %f;", &["add.rn.ftz.f32 %f, %f, %f;"]);
    reads_as("setp.eq.u32 %p|_, %r0, 1;", &["setp.eq.u32 %p, %r0, 1;"]);
    reads_as("mad.rn.f32 %f, %f, %f, %f;", &["fma.rn.f32 %f, %f, %f, %f;"]);
    reads_as("red.add.L2::cache_hint.u32 [%d], 1, %d;", &["red.add.u32 [%d], 1;"]);
    reads_as("bar.sync 0;", &["barrier.sync.aligned 0;"]);
    reads_as("barrier.cta.sync 1, 64;", &["barrier.sync 1, 64;"]);
    reads_as("bar.red.or.pred %p, 0, !%p;", &["barrier.red.or.aligned.pred %p, 0, !%p;"]);
    reads_as("ld.shared::cta.b32 { %r0 }, [ s + 0 ];", &["ld.shared.b32 %r0, [s];"]);
    reads_as(
        "cp.async.ca.shared::cta.global [s], [%d], 4;",
        &["cp.async.ca.shared.global [s], [%d], 4;"],
    );
}

#[test]
fn constants_are_bits_at_the_type_of_their_slot() {
    for (statement, bits) in [
        ("mov.s32 %r0, -1;", 0xffff_ffff),
        ("mov.b64 %d, -0x10U;", !15),
        ("mov.b32 %r0, 017;", 15),
        ("mov.b32 %r0, WARP_SZ;", 32),
        ("mov.pred %p, -2;", 1),
        ("mov.b32 %r0, 2 + 3*4 - 8/2 - 1;", 9),
        ("mov.b32 %r0, (0xf0 & ~0xcc) | 1 << 2 ^ -(-16 >> 4);", 0x35),
        ("mov.b32 %r0, 1 > 2 || 3 <= 3 && 1 != 1 ? 5 : 2 == 2 ? 17 % 10 : 0;", 7),
        ("mov.b32 %r0, !0 + (1 < 1 << 1) + !(2 >= 1);", 2),
        ("mov.f32 %f, -25e-2;", (-0.25f32).to_bits().into()),
        ("mov.f32 %f, 0f7FA00001;", 0x7fa0_0001),
        ("mov.f64 %d, 0f3F800000;", 1f64.to_bits()),
    ] {
        let module = parse(&kernel(statement)).unwrap();
        let instruction = module.functions[1].instructions().next().unwrap();
        assert_eq!(instruction.operands[1], Operand::Immediate(bits), "{statement}");
    }
}

#[test]
fn nested_scopes_are_flattened_without_capture() {
    reads_as(
        "{ .reg .b32 %r0; mov.b32 %r0, %r1; } { .reg .b32 r1; mov.b32 r1, %r0; }",
        &["mov.b32 %r0_1, %r1;", "mov.b32 %r1_2, %r0;"],
    );
    reads_as(
        "{ .local .b32 g; st.local.b32 [g], 0; } st.global.b32 [g], 0;",
        &["st.local.b32 [g_1], 0;", "st.global.b32 [g], 0;"],
    );
    reads_as(
        "L: { bra L; L: } { bra L; { bra M; } } M: bra L;",
        &["bra L_1;", "bra L;", "bra M;", "bra L;"],
    );
}

#[test]
fn a_range_declares_just_its_own_names() {
    reads_as(
        ".reg .b32 %r2, %r01, %r1<2>; { .reg .b32 %r<1>; add.s32 %r0, %r01, %r11; } neg.s32 %r2, %r0;",
        &["add.s32 %r0_1, %r01, %r11;", "neg.s32 %r2, %r0;"],
    );
    reads_as(
        "{ .reg .b32 %r0; neg.s32 %r0, 1; } .reg .b32 %r0_<2>; neg.s32 %r0_1, %r0_0;",
        &["neg.s32 %r0_1, 1;", "neg.s32 %r0_1_2, %r0_0;"],
    );
    for twice in [".reg .b32 %r<3>;", ".reg .b32 %x1, %x<2>;", ".reg .b32 %x<11>, %x1<1>;"] {
        assert!(parse(&kernel(twice)).unwrap_err().message.ends_with("declared twice"), "{twice}");
    }
}

#[test]
fn a_vector_register_becomes_its_elements() {
    reads_as(
        ".reg .v2 .b32 %v<2>; ld.v2.b32 %v1, [%d]; add.s32 %r0, %v1.x, %v1.g;",
        &["ld.v2.b32 {%v1_x, %v1_y}, [%d];", "add.s32 %r0, %v1_x, %v1_y;"],
    );
    reads_as(
        "@%p mov.v2.b32 {_, %r0}, {%r0, 7};",
        &["@%p mov.b32 %moved_x, %r0;", "@%p mov.b32 %moved_y, 7;", "@%p mov.b32 %r0, %moved_y;"],
    );
    let module = parse(&kernel(".reg .v2 .f16 v; tex.1d.v2.f16.s32 v, [%d, {v.y}];")).unwrap();
    assert!(module.print(false).contains(" {%v_x, %v_y}, [%d, {%v_y}];"));
}

#[test]
fn vector_variables_are_arrays() {
    let variables = ".global .v2 .u32 one = {1, 2}, two[2] = {{3, 4}, {5, 6}};";
    let module = parse(&format!("{HEADER}{variables}")).unwrap();
    let facts = module.variables.iter().map(|it| (it.align, it.bytes(), &it.initializer[..]));
    assert_eq!(Vec::from_iter(facts), [(8, 8, &[1, 2][..]), (8, 16, &[3, 4, 5, 6])]);
}

#[test]
fn register_parameters_and_aliases_print_as_they_mean() {
    let items = ".func (.reg .u32 sum) other(.reg .v2 .u32 pair);
        .entry k() { .reg .v2 .u32 v; .reg .u32 r; call (r), other, (v); }
        .alias other, add;
        .func (.reg .u32 sum) add(.reg .v2 .u32 pair) { add.u32 sum, pair.x, pair.y; }";
    let module = parse(&format!("{HEADER}{items}")).unwrap();
    assert_eq!((verify(&module), module.functions.len()), (Ok(()), 2));
    assert_eq!(instructions(&module), ["call (%r), add, (%v_x, %v_y);"]);
    let printed = module.print(false);
    assert!(printed.contains(".reg .u32 %pair_y\n)"), "{printed}");
    assert_eq!(parse(&printed).unwrap().print(false), printed);
}

#[test]
fn a_text_past_the_limit_is_refused() {
    let error = parse(&" ".repeat(MAX_TEXT_BYTES + 1)).unwrap_err();
    assert_eq!(error.message, "the text has more than 512 MiB");
}

#[test]
fn declarations_and_structured_comments_are_kept() {
    let module = parse(TOUR).unwrap();
    assert_eq!(module.comments, ["A tour of the syntax, caf\u{e9} included"]);
    let names: Vec<_> = module.functions.iter().map(|function| &function.name).collect();
    assert_eq!(names, ["vprintf", "tour", "halve"]);
    let [weights, signs, pool] = &module.variables[..] else { panic!("three variables") };
    assert_eq!(weights.initializer, [0x3f80_0000, 0xbe80_0000, 0x7fc0_0000]);
    assert_eq!((signs.length, &signs.initializer[..]), (Length::Array(4), &[255, 127, 8, 3][..]));
    let tile = Region { name: "a \"tile\"".into(), offset: 128, bytes: 256, element_bytes: 4 };
    assert_eq!(pool.regions, [tile]);
    let tour = &module.functions[1];
    let sizes = tour.parameters.iter().map(|item| Some(item.buffer.as_ref()?.element_bytes));
    assert_eq!(sizes.collect::<Vec<_>>(), [Some(4), None, Some(2)]);
    assert_eq!((tour.directives.reqntid, tour.variables[0].bytes()), (Some([32, 4, 1]), 12));
    let add = tour.instructions().nth(2).unwrap();
    assert_eq!((add.line, add.must_fit), (35, Some(Type::U8)));
    assert_eq!(add.comment.as_deref(), Some("may wrap"));
    assert!(instructions(&module).contains(&"call.uni (result), halve, (argument);".into()));
}

#[test]
fn positions_follow_inlining() {
    let module = parse(TOUR).unwrap();
    let chain = |instruction: &Instruction| -> Vec<_> {
        let frames = instruction.position.into_iter().flat_map(|id| module.frames(id));
        frames.map(|frame| (&*module.files[frame.file.index()].path, frame.line)).collect()
    };
    let chains: Vec<_> = module.functions[1].instructions().take(4).map(chain).collect();
    let (outer, inner) = (("src/tour.rs", 10), "src\\lib.rs");
    assert_eq!(chains, [vec![], vec![outer], vec![(inner, 30), (inner, 20), outer], vec![]]);
}

#[test]
fn a_path_has_the_characters_that_nvcc_escaped() {
    let text = kernel(".loc 1 1 1\nret;") + r#".file 1 "C:\\gr\303\266\303\237e\\300.cu""#;
    assert_eq!(parse(&text).unwrap().files[0].path, "C:\\gr\u{f6}\u{df}e\\300.cu");
}

#[test]
fn tritons_comments_give_the_callers() {
    let loc = ".loc 2 168 27 // standard.py:168:27 @[ other.py:5:1 @[ mine.py:22:34 ] ]\n ret;";
    let module = parse(&(kernel(loc) + ".file 1 \"/a/mine.py\" .file 2 \"standard.py\"")).unwrap();
    let position = module.functions[1].instructions().next().unwrap().position.unwrap();
    let frames = module.frames(position).map(|it| (&*module.files[it.file.index()].path, it.line));
    assert_eq!(Vec::from_iter(frames), [("standard.py", 168), ("other.py", 5), ("/a/mine.py", 22)]);
}

#[test]
fn indirect_jumps_carry_their_targets() {
    reads_as(
        "T: .branchtargets A, B; A: brx.idx %r0, T; B:",
        &["{ $__targets: .branchtargets A, B; brx.idx %r0, $__targets; }"],
    );
    reads_as(
        "T: .calltargets f; call (%r0), %d, (%d), T;",
        &["{ $__targets: .callprototype (.param .b32 _) _ (.param .b64 _); \
           call (%r0), %d, (%d), $__targets; }"],
    );
}

#[test]
fn an_initialiser_may_hold_addresses() {
    let variables = ".global .align 8 .u64 p[3] = {f, 7, generic(p)+8};\n\
        .const .align 1 .u8 q[2] = {0xff(g), 0xff00(generic(g)+4)};";
    let module = parse(&(kernel("") + variables)).unwrap();
    assert_eq!(verify(&module), Ok(()));
    let printed = module.print(false);
    assert!(printed.contains(variables) && parse(&printed).is_ok(), "{printed}");
}

#[test]
fn unknown_instructions_are_opaque_and_follow_renaming() {
    let module = parse(&kernel("{ .reg .b32 %r0; vadd.u32.u32.u32 %r0,\n %r1.b0, 1; }")).unwrap();
    let [Statement::Opaque(opaque)] = &module.functions[1].statements[..] else { panic!() };
    assert_eq!((&*opaque.opcode, opaque.line), ("vadd.u32.u32.u32", 6));
    assert!(module.print(false).contains(" %r0_1, %r1.b0, 1;"));
}

#[test]
fn a_snippet_joins_the_scope_of_a_function() {
    let mut module = parse(&kernel("out: ret;")).unwrap();
    let mut function = module.functions[1].clone();
    let error = parse_statements(".reg .b32 t; mov.b32 t, %x;", &module, &mut function);
    assert_eq!(error.unwrap_err().to_string(), "line 1, column 25: `%x` is not declared");
    assert_eq!(function, module.functions[1]);
    for _ in 0..2 {
        let text = ".reg .b32 t; again: ld.global.b32 t, [g]; @%p bra again; bra out;";
        let statements = parse_statements(text, &module, &mut function).unwrap();
        function.statements.extend(statements);
    }
    module.functions[1] = function;
    assert_eq!(verify(&module), Ok(()));
    let second = ["ld.global.b32 %t_1, [g];", "@%p bra again_2;", "bra out;"];
    assert_eq!(instructions(&module)[4..], second);
}

#[test]
fn errors_in_a_body_say_where_and_what() {
    for (statements, column, message) in [
        ("mov.b32 %r0, %r2;", 14, "`%r2` is not declared"),
        ("mov.b32 %r0 %r1;", 13, "expected `,` or `;`, found `%r1`"),
        ("mov.b32 %r0, ;", 14, "expected an operand, found `;`"),
        ("mov.b32 %r0, 1x;", 14, "expected a number, found `1x`"),
        ("mov.f32 %f, 1;", 13, "a constant of type `.f32` must be a float, such as `1.0`"),
        ("mov.u32 %r0, 1.5;", 14, "a constant of type `.u32` must be an integer"),
        ("mov.b64 %d, {{%r0}};", 14, "expected an operand, found `{`"),
        ("ld.b32 %r0, [%d-4];", 16, "write a negative offset as `+-4`"),
        ("mov.b32 %r0, 1 / 0;", 16, "`/` cannot take 0"),
        (
            &format!("mov.b32 %r0, {}", "(".repeat(100_000)),
            78,
            "an expression nests more than 64 deep",
        ),
        ("mov.v4.b32 {%r0, %r1}, %tid;", 12, "expected a vector of 4 elements"),
        (".reg .v2 .b32 v; neg.s32 v.z, 1;", 26, "expected an operand, found `v.z`"),
        (".reg .b128 %q<2>, a\\;", 20, "expected `,` or `;`, found `\\\\`"),
        ("brx.idx %r0, L; L:", 14, "expected a `.branchtargets`, found `L`"),
        (".global .u64 x = generic(y);", 26, "`y` is not declared"),
        (".const .u8 x[2][2] = {{1}, {2, 3}};", 24, "give this row all its 2 values"),
        ("@g ret;", 2, "expected a register, found `g`"),
        ("{ L: } bra L;", 12, "the label `L` is never placed"),
        ("L: L:", 4, "`L` is declared twice"),
        (".reg .b32 %r1;", 11, "`%r1` is declared twice"),
        (
            ".reg .bf16 %h;",
            6,
            "expected a type that can be declared, such as `.b32`, found `.bf16`",
        ),
        (".reg .b32 %x<4000000000>;", 11, "this declares far more registers than the text uses"),
        (".loc 1 2 3", 6, "no `.file` declares file 1"),
        (".pragma \"open;", 9, "this string is never closed"),
        ("ret; //@ fits much", 6, "expected `//@ fits TYPE`"),
        ("ret; // \u{e9}", 9, "PTX must be ASCII, even in comments"),
        ("dp4a %r0 ret;", 10, "expected `;`, found `ret`"),
        ("dp4a /* open", 6, "expected `;`, found a comment that is never closed"),
        (&"{".repeat(100_000), 65, "scopes nest more than 64 deep"),
    ] {
        let error = parse(&kernel(statements)).unwrap_err();
        assert_eq!((error.line, error.column, &*error.message), (6, column, message));
    }
}

#[test]
fn errors_outside_a_body_say_where_and_what() {
    let error = |text: &str| parse(text).unwrap_err().to_string();
    assert_eq!(error(""), "line 1, column 1: expected `.version`, found the end of the text");
    assert_eq!(error(&HEADER.replace("64", "32")), "line 3, column 15: expected `64`, found `32`");
    assert!(error(&HEADER.replace("sm_80", "sm_5")).contains("column 9: unknown target `sm_5`"));
    assert!(error(&HEADER.replace('\n', "\r")).contains("column 13: this line ends in CR alone"));
    for (items, message) in [
        (".entry k() {", "column 13: expected `}`, found the end of the text"),
        (".entry k() {} .entry k() {}", "column 22: `k` is declared twice"),
        (".func f();", "column 7: `f` has no body; give it one, or declare it `.extern`"),
        (".func f(); .alias f, f;", "column 22: no function `f` is defined"),
        (".alias f, g;", "column 8: expected a function that has only a prototype, found `f`"),
        ("ret;", "column 1: expected `.entry`, `.func` or a variable, found `ret`"),
    ] {
        assert_eq!(error(&format!("{HEADER}{items}")), format!("line 4, {message}"));
    }
}
