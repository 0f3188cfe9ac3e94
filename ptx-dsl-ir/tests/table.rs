//! Every legal form of the table, against NVIDIA's assembler.

mod assembler;

use assembler::forms;
use ptx_dsl_ir::*;
use std::collections::{BTreeMap, HashMap};

/// The assembler's time grows faster than a kernel's length.
const PER_KERNEL: usize = 50;

/// Eight, and after them the widest accumulator.
const BANK: usize = 8 + 128;

/// An empty kernel with [`BANK`] registers of each type, the argument of a call, and a label.
fn kernel(name: String) -> Function {
    let mut kernel = Function::new(name, FunctionKind::Entry);
    for ty in REGISTER_TYPES {
        for index in 0..BANK {
            kernel.add_register(format!("%{ty}_{index}"), ty);
        }
    }
    let mut argument = Variable::new("argument", Space::Param, Type::B8, Length::Array(16));
    argument.align = 16;
    kernel.add_variable(argument);
    let start = kernel.add_label("start");
    kernel.statements.push(Statement::Label(start));
    kernel
}

const REGISTER_TYPES: [Type; 7] =
    [Type::Pred, Type::B8, Type::B16, Type::B32, Type::B64, Type::F32, Type::F64];

fn register(ty: Type, index: usize) -> Register {
    let place = |ty| REGISTER_TYPES.iter().position(|&known| known == ty);
    let bank = place(ty).or_else(|| place(Type::untyped(ty.bits())?)).unwrap();
    Register((bank * BANK + index) as u32)
}

/// The ways to fill the slot at `index`, the plainest first.
fn fillings(op: Op, index: usize, slot: Slot) -> Vec<Operand> {
    let first = if slot.role == Role::Tied { 8 } else { 0 };
    let several = |count| (first..).take(usize::from(count)).map(|at| register(slot.ty, at).into());
    let several = |count: u8| several(count).collect();
    let (own, base) = (register(slot.ty, index), Base::Register(register(Type::B64, 7)));
    let mut all = match slot.shape {
        Shape::Scalar if matches!(op, Op::Setmaxnreg { .. }) => vec![Operand::Immediate(64)],
        // Both a sign and a transpose.
        Shape::Scalar if slot.literal && op.mnemonic().starts_with("wgmma") => {
            vec![Operand::Immediate(1)]
        }
        Shape::Scalar if slot.literal => {
            vec![Operand::Immediate(slot.bounds.map_or(16, |b| b.1.into()))]
        }
        Shape::Scalar => vec![own.into()],
        Shape::Pair if slot.sink => {
            return [Some(own), None].map(|d| Operand::Pair(d, register(Type::Pred, 6))).into();
        }
        Shape::Pair => vec![own.into(), Operand::Pair(Some(own), register(Type::Pred, 0))],
        Shape::Vector(count) => return vec![Operand::Vector(several(count))],
        // Only the argument of a call can be written.
        Shape::Address(Space::Param) if matches!(op, Op::St { .. }) => {
            vec![Operand::Address { base: Base::Symbol(Symbol::Local(VariableId(0))), offset: 0 }]
        }
        Shape::Address(_) => vec![Operand::Address { base, offset: 0 }],
        Shape::Tensor(rank) => vec![Operand::Tensor { map: base, coordinates: several(rank) }],
        Shape::Label => vec![Operand::Label(Label(0))],
        Shape::Function => vec![Operand::Symbol(Symbol::Function(FunctionId(0)), 0)],
        Shape::List if matches!(op, Op::Brx { .. }) => {
            vec![Operand::List(vec![Operand::Label(Label(0)); 2])]
        }
        Shape::List => vec![Operand::List(Vec::new())],
    };
    if let Op::MbarrierArrive { space, .. } | Op::MbarrierArriveDrop { space, .. } = op
        && (space, index) == (Space::SharedCluster, 0)
    {
        all.clear();
    }
    all.extend(slot.sink.then_some(Operand::Sink));
    all.extend(slot.or_predicate.then(|| register(Type::Pred, 0).into()));
    all
}

/// `op` with and without its optional operands, and with each filling of each slot.
fn instructions(op: Op) -> Vec<Instruction> {
    let form = op.form();
    let compulsory = form.operands.iter().filter(|slot| !slot.optional).count();
    let mut all = Vec::new();
    for count in compulsory..=form.operands.len() {
        let mut lists = vec![Vec::new()];
        for (index, slot) in form.slots_for(count).enumerate() {
            let extend = |last: Operand| {
                lists.iter().map(move |list: &Operands| [&list[..], &[last.clone()][..]].concat())
            };
            lists = fillings(op, index, slot).into_iter().flat_map(extend).collect();
        }
        all.extend(lists.into_iter().map(|operands| Instruction::new(op, operands)));
    }
    all
}

/// `op` with constants for one source at a time, wherever the table lets it have them.
fn with_constants(op: Op) -> Vec<Instruction> {
    let Some(whole) = instructions(op).pop() else { return Vec::new() };
    let is_read = |slot: &Slot| slot.role == Role::Source;
    let replaced = |(index, slot): (usize, Slot)| {
        let is_number = slot.ty == slot.ty.register_type() && slot.ty != Type::Pred;
        if !is_read(&slot) || slot.literal || slot.needs_register || !is_number {
            return None;
        }
        // Parities, and the numbers and thread counts of barriers, have ranges of their own.
        let constant = Operand::Immediate(match op.mnemonic() {
            name if name.ends_with("_wait") => 1,
            name if name.starts_with("bar") && op.form().operands[..index].iter().any(is_read) => {
                32
            }
            name if name.starts_with("bar") || name == "brx.idx" => 1,
            _ => 16,
        });
        let mut instruction = whole.clone();
        match (slot.shape, &mut instruction.operands[index]) {
            (Shape::Scalar, operand) => *operand = constant,
            (_, Operand::Vector(items) | Operand::Tensor { coordinates: items, .. }) => {
                items.fill(constant);
            }
            _ => return None,
        }
        Some(instruction)
    };
    op.form().slots_for(whole.operands.len()).enumerate().filter_map(replaced).collect()
}

/// One module for each lowest target and version that the table claims.
fn modules(instructions: fn(Op) -> Vec<Instruction>) -> BTreeMap<String, Module> {
    let declarations = kernel(String::new());
    let mut groups = HashMap::<_, Vec<Instruction>>::new();
    for instruction in forms().into_iter().flat_map(instructions) {
        let Requirement { version, target, .. } = instruction.requirement(&declarations);
        groups.entry((target, version.max(target.lowest_version()))).or_default().push(instruction);
    }
    let module = |((target, version), instructions): (_, Vec<Instruction>)| {
        let mut module = Module::new(target);
        let mut callee = Function::new("callee", FunctionKind::Func);
        callee.push(Instruction::new(Op::Ret, []));
        module.add_function(callee);
        // Accumulators of many shapes would not fit the registers of one kernel.
        let apart = instructions.chunk_by(|_, next| !next.op.mnemonic().starts_with("wgmma"));
        for (index, chunk) in apart.flat_map(|run| run.chunks(PER_KERNEL)).enumerate() {
            let mut kernel = kernel(format!("forms{index}"));
            for mut instruction in chunk.iter().cloned() {
                // Unguarded, a jump would hide what follows it from the code generator.
                let guard = Guard { register: register(Type::Pred, 7), negated: false };
                instruction.guard = instruction.op.form().effects.control.then_some(guard);
                kernel.push(instruction);
            }
            module.add_function(kernel);
        }
        module.version = module.lowest_version();
        assert_eq!(module.version, version);
        (format!("forms_{target}_{}_{}", version.major, version.minor), module)
    };
    groups.into_iter().map(module).collect()
}

#[test]
fn every_form_survives_printing_and_parsing() {
    for module in modules(instructions).values() {
        let text = module.print(false);
        let parsed = parse(&text).unwrap();
        verify(&parsed).unwrap();
        let ops = |module: &Module| -> Vec<Op> {
            module.functions.iter().flat_map(Function::instructions).map(|each| each.op).collect()
        };
        assert!(ops(&parsed) == ops(module) && parsed.print(false) == text);
    }
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_takes_every_form_but_those_of_sm_90a_for_blackwell() {
    let mut complaints = String::new();
    for (name, mut module) in modules(instructions) {
        let needed = module.target;
        for target in [Target::Sm100, Target::Sm120].into_iter().filter(|new| new.includes(needed))
        {
            module.target = target;
            module.version = module.lowest_version();
            let name = format!("{name}_on_{target}");
            complaints.extend(assembler::assemble(&name, &module.print(false), target).err());
        }
    }
    assert!(complaints.is_empty(), "{complaints}");
}

fn assert_assembled(prefix: &str, modules: &BTreeMap<String, Module>) {
    let complaints = |(name, module): (&String, &Module)| {
        assembler::assemble(&format!("{prefix}_{name}"), &module.print(false), module.target).err()
    };
    let complaints: String = modules.iter().filter_map(complaints).collect();
    assert!(complaints.is_empty(), "{complaints}");
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_takes_every_form_at_its_lowest_target_and_version() {
    assert_assembled("lowest", &modules(instructions));
}

#[test]
#[ignore = "needs ptxas"]
fn ptxas_takes_constants_wherever_the_table_does() {
    assert_assembled("constant", &modules(with_constants));
}
