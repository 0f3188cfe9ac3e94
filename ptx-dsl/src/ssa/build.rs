//! Building a function.

use super::*;

impl Function {
    /// A kernel with an empty entry, for thread blocks of this shape.
    pub fn new(block: [u32; 3]) -> Self {
        let mut function = Self {
            parameters: Vec::new(),
            locations: Vec::new(),
            checks: Vec::new(),
            snippets: Vec::new(),
            block_shape: block,
            memory: Memory::new(),
            buffers: Vec::new(),
            values: Table::new(),
            instructions: Table::new(),
            blocks: Table::new(),
            interned: FxHashMap::default(),
        };
        function.add_block();
        function
    }

    /// Nothing may jump to it.
    pub fn entry(&self) -> Block {
        Block(0)
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    pub fn add_block_parameter(&mut self, block: Block, class: Class) -> Value {
        let value = self.add_value(class, Definition::Parameter(block));
        self.blocks[block].parameters.push(value);
        value
    }

    /// Adds a parameter that only receives what `value` could be.
    pub fn add_parameter_like(&mut self, block: Block, value: Value) -> Value {
        let parameter = self.add_value_like(value, Definition::Parameter(block));
        self.blocks[block].parameters.push(parameter);
        parameter
    }

    /// Bits above the width of the class are ignored.
    pub fn constant(&mut self, class: Class, bits: u64) -> Value {
        let bits = bits & class.ty().mask();
        self.intern(class, Definition::Constant(bits), Facts::exactly(bits))
    }

    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.values[value].definition {
            Definition::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// A value that the program never looks at.
    pub fn undefined(&mut self, class: Class) -> Value {
        self.intern(class, Definition::Undefined, Facts::any(class))
    }

    pub fn class(&self, value: Value) -> Class {
        self.values[value].class
    }

    /// Suggests a name for the value's register. The first name stays.
    pub fn name(&mut self, value: Value, name: &str) {
        let data = &mut self.values[value];
        if !matches!(data.definition, Definition::Constant(_) | Definition::Undefined) {
            data.name.get_or_insert_with(|| name.into());
        }
    }

    /// Reads a special register.
    pub fn special(&mut self, block: Block, special: Special, location: LocationId) -> Value {
        let class = if special.ty().bits() == 64 { Class::B64 } else { Class::B32 };
        let facts = Facts::of_special(special, self.block_shape).unwrap_or(Facts::any(class));
        if let Some(bits) = facts.constant() {
            return self.constant(class, bits);
        }
        let symbol = self.intern(class, Definition::Symbol(Symbol::Special(special), 0), facts);
        if special.is_volatile() { self.copy_in_place(block, symbol, location) } else { symbol }
    }

    /// The value of a 32-bit special register, if the kernel has read it.
    pub fn as_special(&self, special: Special) -> Option<Value> {
        self.interned.get(&(Class::B32, Definition::Symbol(Symbol::Special(special), 0))).copied()
    }

    /// Appends an instruction, or gives values that make it needless.
    pub fn emit(&mut self, block: Block, emit: Emit<'_>) -> Values {
        let location = emit.location;
        Folder { function: self, scope: &mut Scope::default(), block, location }.emit(emit)
    }

    /// Promises that the value, read as unsigned, is always in `min..=max`.
    pub fn assume_range(&mut self, value: Value, min: u64, max: u64) {
        self.learn(value, Facts::between(min, max));
    }

    /// Promises that the value is always a multiple of `bytes`.
    pub fn assume_aligned(&mut self, value: Value, bytes: u32) {
        self.learn(value, Facts::any(self.class(value)).with_zeros(bytes.max(1).trailing_zeros()));
    }

    /// How many of the value's low bits are certainly zero.
    pub fn low_zeros(&self, value: Value) -> u32 {
        self.values[value].facts.zeros
    }

    /// The least and the greatest that the value can be, read as unsigned.
    pub fn range(&self, value: Value) -> (u64, u64) {
        let Facts { min, max, .. } = self.values[value].facts;
        (min, max)
    }

    /// Appends a test of `ok`. A failure reports `values`, which are `B32` or `B64`.
    pub fn check(
        &mut self,
        block: Block,
        ok: Value,
        check: CheckId,
        values: &[Value],
        location: LocationId,
    ) {
        if self.as_constant(ok) == Some(1) {
            return;
        }
        let id = self.instructions.push(Instruction {
            kind: Kind::Check(check),
            effect: Effect::Observable,
            args: std::iter::once(ok).chain(values.iter().copied()).collect(),
            results: Values::new(),
            offsets: SmallVec::new(),
            guard: None,
            cannot_fault: false,
            must_fit: None,
            location,
        });
        self.blocks[block].instructions.push(id);
    }

    /// Appends a [`Kind::Pin`] of the values, and gives its results.
    pub fn pin(&mut self, block: Block, values: &[Value], location: LocationId) -> Values {
        let classes: Vec<Class> = values.iter().map(|&value| self.class(value)).collect();
        let op = Op::Mov { ty: Type::B32 };
        let id = self.add_instruction(Emit {
            op,
            args: values,
            results: &classes,
            must_fit: None,
            location,
        });
        self.blocks[block].instructions.push(id);
        let pin = &mut self.instructions[id];
        (pin.kind, pin.effect) = (Kind::Pin, Effect::Observable);
        pin.results.clone()
    }

    /// Copies a value here, to a register that nothing else has.
    pub fn copy_in_place(&mut self, block: Block, value: Value, location: LocationId) -> Value {
        let class = self.class(value);
        let (op, must_fit) = (Op::Mov { ty: class.integer(false) }, None);
        let id = self.add_instruction(Emit {
            op,
            args: &[value],
            results: &[class],
            must_fit,
            location,
        });
        self.instructions[id].effect = Effect::Observable;
        self.blocks[block].instructions.push(id);
        self.instructions[id].results[0]
    }

    /// Ends a block with a failure.
    pub fn fail(&mut self, block: Block, check: CheckId, values: &[Value], location: LocationId) {
        self.blocks[block].terminator = Terminator::Fail { check, values: values.into(), location };
    }

    pub fn jump(&mut self, from: Block, to: Block, args: &[Value]) {
        self.blocks[from].terminator = Terminator::Jump { to, args: args.into() };
    }

    /// Neither target may have parameters.
    pub fn branch(&mut self, from: Block, condition: Value, then: Block, otherwise: Block) {
        self.blocks[from].terminator = Terminator::Branch { condition, then, otherwise };
    }

    pub fn exit(&mut self, from: Block) {
        self.blocks[from].terminator = Terminator::Exit;
    }

    /// The user's PTX that the instruction stands for, if it does.
    pub fn snippet_of(&self, instruction: &Instruction) -> Option<&Snippet> {
        match self.values[*instruction.args.first()?].definition {
            Definition::Symbol(Symbol::Snippet(index), _) => Some(&self.snippets[index]),
            _ => None,
        }
    }

    /// Creates an instruction and its results, in no block yet.
    pub fn add_instruction(&mut self, emit: Emit<'_>) -> InstructionId {
        let Emit { op, args, results, must_fit, location } = emit;
        let definition = Definition::Result(InstructionId::new(self.instructions.len()));
        let results = results.iter().map(|&class| self.add_value(class, definition)).collect();
        self.instructions.push(Instruction {
            kind: Kind::Op(op),
            effect: self.effect(op, args),
            args: args.into(),
            results,
            offsets: SmallVec::new(),
            guard: None,
            cannot_fault: false,
            must_fit,
            location,
        })
    }

    /// Adds an instruction, in no block yet, with new results like the ones that it names.
    pub fn add_copy(&mut self, mut instruction: Instruction) -> InstructionId {
        let definition = Definition::Result(InstructionId::new(self.instructions.len()));
        for result in &mut instruction.results {
            *result = self.add_value_like(*result, definition);
        }
        self.instructions.push(instruction)
    }

    fn add_value_like(&mut self, value: Value, definition: Definition) -> Value {
        let ValueData { class, facts, ref name, .. } = self.values[value];
        self.values.push(ValueData { class, definition, facts, name: name.clone() })
    }

    fn effect(&self, op: Op, args: &[Value]) -> Effect {
        let form = op.form();
        if form.is_pure() || self.reads_own_parameter(op, args) {
            Effect::Pure
        } else if form.effects.is_removable() && !form.convergent {
            Effect::Load
        } else {
            Effect::Observable
        }
    }

    fn add_value(&mut self, class: Class, definition: Definition) -> Value {
        self.values.push(ValueData { class, definition, facts: Facts::any(class), name: None })
    }

    pub(super) fn intern(&mut self, class: Class, definition: Definition, facts: Facts) -> Value {
        let add = || self.values.push(ValueData { class, definition, facts, name: None });
        *self.interned.entry((class, definition)).or_insert_with(add)
    }
}
