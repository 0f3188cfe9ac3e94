//! The printer's text.

mod assembler;

use ptx_dsl_ir::*;

const EXPECTED: &str = r#"// na\u{ef}ve\u{a}.version 1.0
.version 7.2
.target sm_80
.address_size 64

.file 1 "src/\u{22}caf\u{e9}\u{22}\u{5c}.rs"

.const .align 2 .s16 table[4] = {-1, 2};
.extern .shared .align 16 .b8 pool[];
//@ region "tile" 0 512 4

.visible .func later();

.visible .entry scale(
    .param .u64 x, //@ buffer "x" 4
    .param .align 8 .b8 rest[24]
)
.reqntid 32, 2, 1
.maxnreg 64
{
    .reg .pred %done;
    .reg .b32  %r<3>;
    .reg .b64  %base;
    .reg .f32  %value, %value7;

    .loc 1 10 1
    ld.param.u64            %base, [x];
    .loc 1 20 1, function_name $inlined_function, inlined_at 1 10 1
    .loc 1 30 1, function_name $inlined_function, inlined_at 1 20 1
    ld.global.f32           %value, [%base+-4];
    .loc 1 11 1
    .loc 1 20 1, function_name $inlined_function, inlined_at 1 11 1
    .loc 1 30 1, function_name $inlined_function, inlined_at 1 20 1
    mul.rn.f32              %value7, %value, 0f3F800000;
    .loc 1 0 0
    @!%done add.s32         %r1, %r2, -1; //@ fits s8 // step
again:
    .pragma "nounroll";
    // @ fits u8
    call                    later;
    bfind.u32               %r0, 5;
}

.visible .func later()
{
    ret;
}

.section .debug_str
{
$inlined_function:
    .b8 105, 110, 108, 105, 110, 101, 100, 0
}
"#;

fn module() -> Module {
    let mut module = Module::new(Target::Sm80);
    module.comments.push("naïve\n.version 1.0".into());
    let mut table = Variable::new("table", Space::Const, Type::S16, Length::Array(4));
    table.initializer = vec![0xffff, 2];
    let mut pool = Variable::new("pool", Space::Shared, Type::B8, Length::Unsized);
    (pool.linkage, pool.align) = (Linkage::Extern, 16);
    pool.regions.push(Region { name: "tile".into(), offset: 0, bytes: 512, element_bytes: 4 });
    module.variables = vec![table, pool];

    let file = module.add_file("src/\"café\"\\.rs", None);
    let mut chain = |lines: &[u32]| {
        lines.iter().fold(None, |inlined_at, &line| {
            Some(module.add_position(Position { file, line, column: 1, inlined_at }))
        })
    };
    let positions = [chain(&[10]), chain(&[10, 20, 30]), chain(&[11, 20, 30])];
    let mut later = Function::new("later", FunctionKind::Func);
    later.push(Instruction::new(Op::Ret, []));
    module.functions = vec![kernel(positions), later];
    module
}

fn kernel(positions: [Option<PositionId>; 3]) -> Function {
    use Operand::{Address, Immediate, List};
    let mut kernel = Function::new("scale", FunctionKind::Entry);
    kernel.directives.reqntid = Some([32, 2, 1]);
    kernel.directives.maxnreg = Some(64);
    let mut x = Parameter::scalar("x", Type::U64);
    x.buffer = Some(Buffer { name: "x".into(), element_bytes: 4 });
    let x = Base::Symbol(Symbol::Parameter(kernel.add_parameter(x)));
    kernel.add_parameter(Parameter::array("rest", 24, 8));
    let [r2, r0, r1] = ["%r2", "%r0", "%r1"].map(|name| kernel.add_register(name, Type::B32));
    let [value, scaled] = ["%value", "%value7"].map(|name| kernel.add_register(name, Type::F32));
    let base = kernel.add_register("%base", Type::B64);
    let done = kernel.add_register("%done", Type::Pred);

    let before = Address { base: Base::Register(base), offset: -4 };
    let located = [
        (Op::ld(Space::Param, Type::U64), vec![base.into(), Address { base: x, offset: 0 }]),
        (Op::ld(Space::Global, Type::F32), vec![value.into(), before]),
        (Op::mul(Type::F32), vec![scaled.into(), value.into(), Immediate(0x3f80_0000)]),
    ];
    for ((op, operands), position) in located.into_iter().zip(positions) {
        let mut instruction = Instruction::new(op, operands);
        instruction.position = position;
        kernel.push(instruction);
    }
    let mut add = Instruction::new(Op::add(Type::S32), [r1.into(), r2.into(), Immediate(u64::MAX)]);
    add.guard = Some(Guard { register: done, negated: true });
    (add.must_fit, add.comment) = (Some(Type::S8), Some("step".into()));
    let later = Operand::Symbol(Symbol::Function(FunctionId(1)), 0);
    let call = Instruction::new(Op::Call { uni: false }, [List(vec![]), later, List(vec![])]);
    let pieces = vec![Piece::Operand(r0.into()), Piece::Text(",\t5".into())];
    let opaque =
        Opaque { guard: None, opcode: "bfind.u32".into(), pieces, position: None, line: 0 };
    let again = kernel.add_label("again");
    kernel.statements.extend([
        Statement::Instruction(add),
        Statement::Label(again),
        Statement::Pragma("nounroll".into()),
        Statement::Comment("@ fits u8".into()),
        Statement::Instruction(call),
        Statement::Opaque(opaque),
    ]);
    kernel
}

#[test]
fn prints_every_kind_of_line() {
    assert_eq!(module().print(true), EXPECTED);
}

#[test]
fn the_parser_keeps_every_kind_of_line() {
    let parsed = parse(EXPECTED).unwrap();
    assert_eq!(parsed.files, module().files);
    assert_eq!(parsed.print(true), EXPECTED);
}

#[test]
fn locations_are_left_out_unless_asked_for() {
    let text = module().print(false);
    assert!(text.contains(".version 7.0"));
    assert!([".loc", ".file", ".section"].iter().all(|word| !text.contains(word)), "{text}");
}

#[test]
fn an_instruction_displays_alone_even_if_its_ids_are_wrong() {
    let module = module();
    let add = module.functions[0].instructions().nth(3).unwrap();
    let shown = |index: usize| add.display(&module, &module.functions[index]).to_string();
    assert_eq!(shown(0), "@!%done add.s32 %r1, %r2, -1;");
    assert_eq!(shown(1), "@!<undeclared> add.s32 <undeclared>, <undeclared>, -1;");
}

#[test]
fn directives_and_parameters_count_towards_the_lowest_version() {
    let mut module = module();
    assert_eq!(module.lowest_version(), Version::new(7, 0));
    module.functions[0].directives.explicitcluster = true;
    assert_eq!(module.requirement().target, Target::Sm90);
    module.functions[0].add_parameter(Parameter::array("large", 8192, 8));
    assert_eq!(module.lowest_version(), Version::new(8, 1));
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_takes_every_kind_of_line() {
    let text = module().print(true);
    assembler::assemble("lines", &text, Target::Sm80).unwrap_or_else(|error| panic!("{error}"));
}
