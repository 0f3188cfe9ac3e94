//! Puts symbols and constant predicates in registers wherever PTX does not take them as they are.

use crate::ssa::{
    Block, Cfg, Class, Definition, Emit, Function, InstructionId, Kind, LocationId, Symbol,
    Terminator, Value, Visit,
};
use ptx_dsl_ir::{Op, Shape, Space};
use rustc_hash::FxHashMap;
use std::mem;

pub(super) fn legalise(function: &mut Function, cfg: &Cfg) {
    let mut pass =
        Legaliser { function, cfg, loaded: FxHashMap::default(), location: LocationId(0) };
    for &visit in &cfg.walk {
        let Visit::Enter(block) = visit else { continue };
        for id in mem::take(&mut pass.function.blocks[block].instructions) {
            pass.instruction(block, id);
            pass.function.blocks[block].instructions.push(id);
        }
        if let Terminator::Branch { condition, then, otherwise } =
            pass.function.blocks[block].terminator
        {
            let condition = pass.in_register(block, condition);
            pass.function.branch(block, condition, then, otherwise);
        }
    }
}

struct Legaliser<'a> {
    function: &'a mut Function,
    cfg: &'a Cfg,
    /// The latest `mov` of each value, and its block.
    loaded: FxHashMap<Value, (Value, Block)>,
    location: LocationId,
}

impl Legaliser<'_> {
    fn instruction(&mut self, block: Block, id: InstructionId) {
        let instruction = &self.function.instructions[id];
        self.location = instruction.location;
        if let Some(guard) = instruction.guard {
            self.function.instructions[id].guard = Some(self.in_register(block, guard));
        }
        let instruction = &self.function.instructions[id];
        let is_move = matches!(instruction.kind, Kind::Op(Op::Mov { .. }));
        if is_move || instruction.args.iter().all(|&arg| self.function.is_computed(arg)) {
            return;
        }
        for (index, slot) in instruction.arg_slots().into_iter().enumerate() {
            let arg = self.function.instructions[id].args[index];
            let is_address = matches!(slot.shape, Shape::Address(_));
            let accepted = match self.function.values[arg].definition {
                _ if slot.shape == Shape::Function => true,
                Definition::Symbol(Symbol::Special(_), _) => false,
                Definition::Symbol(..) => {
                    is_address && slot.shape != Shape::Address(Space::Generic)
                }
                // PTX has no way to write a 16-bit float.
                _ if slot.ty != slot.ty.register_type() => false,
                _ => !is_address && !slot.needs_register && self.function.class(arg) != Class::Pred,
            };
            if !accepted {
                self.function.instructions[id].args[index] = self.in_register(block, arg);
            }
        }
    }

    fn in_register(&mut self, block: Block, value: Value) -> Value {
        if self.function.is_computed(value) {
            return value;
        } else if let Some(&(register, home)) = self.loaded.get(&value)
            && self.cfg.dominates(home, block)
        {
            return register;
        }
        // Read in divergent code, these would cost ptxas a slow `S2R` at each place.
        let is_uniform = matches!(self.function.as_address(value), Some((Symbol::Shared(_), _)));
        let block = if is_uniform { self.function.entry() } else { block };
        let class = self.function.class(value);
        let op = Op::Mov { ty: class.integer(false) };
        let location = self.location;
        let emit = Emit { op, args: &[value], results: &[class], must_fit: None, location };
        let id = self.function.add_instruction(emit);
        self.function.blocks[block].instructions.push(id);
        let register = self.function.instructions[id].results[0];
        self.function.inherit_name(register, value);
        self.loaded.insert(value, (register, block));
        register
    }
}
