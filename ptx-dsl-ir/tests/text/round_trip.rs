use crate::property::{is_refused_in_place_or_survives_printing, round_trip};
use crate::{BY_HAND, TOUR, kernel};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use ptx_dsl_ir::*;

#[test]
fn the_tours_survive_printing() {
    for text in [TOUR, BY_HAND] {
        let module = parse(text).unwrap();
        assert_eq!(verify(&module), Ok(()));
        assert_eq!(verify(&round_trip(&module)), Ok(()));
    }
}

#[test]
fn line_ends_and_file_marks_do_not_matter() {
    let unix = TOUR.replace("\r\n", "\n");
    let windows = unix.replace('\n', "\r\n");
    for text in [format!("\u{feff}{windows}"), format!("{unix}\0"), format!("{windows}\0\r\n")] {
        assert_eq!(parse(&text).unwrap(), parse(&unix).unwrap());
    }
}

#[test]
fn what_the_fuzzer_found_survives_printing() {
    for statements in [
        ".reg .b32 %reserved_smem_offset_x, %reserved_smem_offset_0;",
        ".loc 1 2 3, function_name f, inlined_at 1 1 1 } .file 1 \"a\" .func unused() {",
    ] {
        let module = parse(&kernel(statements)).unwrap();
        assert_eq!(verify(&round_trip(&module)), Ok(()), "{statements}");
    }
}

/// An operand for `slot` in a function that has one register of each of `TYPES`.
fn operand(op: Op, slot: Slot) -> Operand {
    let register =
        |ty: Type| Register(TYPES.iter().position(|held| held.bits() == ty.bits()).unwrap() as u32);
    let values = |count: u8| vec![register(slot.ty).into(); count.into()];
    let base = Base::Register(register(Type::B64));
    match slot.shape {
        Shape::Scalar if matches!(op, Op::Setmaxnreg { .. }) => Operand::Immediate(64),
        Shape::Scalar if slot.literal && op.mnemonic().starts_with("wgmma") => {
            Operand::Immediate(1)
        }
        Shape::Scalar if slot.literal => Operand::Immediate(slot.bounds.map_or(16, |b| b.1.into())),
        Shape::Scalar if slot.sink => Operand::Sink,
        Shape::Scalar => register(slot.ty).into(),
        Shape::Vector(count) => Operand::Vector(values(count)),
        Shape::Pair => Operand::Pair(Some(register(slot.ty)), register(Type::Pred)),
        Shape::Address(_) => Operand::Address { base, offset: -16 },
        Shape::Tensor(rank) => Operand::Tensor { map: base, coordinates: values(rank) },
        Shape::Label => Operand::Label(Label(0)),
        Shape::Function => Operand::Symbol(Symbol::Function(FunctionId(0)), 0),
        Shape::List if matches!(op, Op::Brx { .. }) => {
            Operand::List(vec![Operand::Label(Label(0))])
        }
        Shape::List => Operand::List(Vec::new()),
    }
}

const TYPES: [Type; 5] = [Type::Pred, Type::B8, Type::B16, Type::B32, Type::B64];

#[test]
fn every_instruction_of_the_table_verifies_and_survives_printing() {
    let mut function = Function::new("all", FunctionKind::Func);
    for ty in TYPES {
        function.add_register(format!("%{ty}_"), ty);
    }
    let start = function.add_label("start");
    function.statements.push(Statement::Label(start));
    let all = Op::all();
    for &op in &all {
        function.push(Instruction::new(
            op,
            op.form().operands.into_iter().map(|slot| operand(op, slot)),
        ));
    }
    let mut module = Module::new(Target::Sm90a);
    module.add_function(function);
    module.version = module.lowest_version();
    let parsed = round_trip(&module);
    assert_eq!(verify(&parsed), Ok(()));
    assert!(parsed.functions[0].instructions().map(|instruction| instruction.op).eq(all));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_survives_in_comments_and_strings(characters: Vec<char>) {
        let text = String::from_iter(characters);
        let mut module = parse(&kernel("")).unwrap();
        module.comments.push(text.clone());
        module.add_file(&text, Some(&text));
        let region = Region { name: text.clone(), offset: 0, bytes: 4, element_bytes: 4 };
        module.variables[0].regions.push(region);
        let function = &mut module.functions[1];
        function.parameters[0].buffer = Some(Buffer { name: text.clone(), element_bytes: 1 });
        function.statements = vec![Statement::Pragma(text.clone()), Statement::Comment(text)];
        function.registers.clear();
        prop_assert_eq!(round_trip(&module), module);
    }

    #[test]
    fn damaged_text_is_rejected_in_place_or_read_consistently(
        text in prop::sample::select(&[TOUR, BY_HAND]),
        edits in prop::collection::vec(any::<(Index, Index, u8)>(), 1..4),
    ) {
        let mut tokens: Vec<String> =
            text.split_inclusive(|c: char| !c.is_alphanumeric()).map(String::from).collect();
        for (at, from, choice) in edits {
            let (at, from) = (at.index(tokens.len()), from.index(tokens.len()));
            match choice % 8 {
                0 => tokens.truncate(at + 1),
                1 | 2 => tokens[at].clear(),
                3 | 4 => tokens[at].push((from as u8 % 130).into()),
                _ => tokens[at] = tokens[from].clone(),
            }
        }
        is_refused_in_place_or_survives_printing(&tokens.concat());
    }
}
