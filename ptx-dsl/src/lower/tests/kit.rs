//! Builds functions by hand, and runs them on the simulator.

use crate::abi::{CheckSite, FAILURE_RECORD_SYMBOL, FailureRecord, MAX_LENGTH, MessagePart};
use crate::lower::{Options, Output, Passes, compile};
use crate::ssa::{
    Block, Buffer, CheckId, Class, Emit, Function, LocationId, Parameter, ParameterId, Value,
};
use crate::{Frame, Location};
use ptx_dsl_ir::{Axis, Compare, Op, Space, Special, Target, Type};
use ptx_sim::{Launch, Simulator};

pub const HERE: LocationId = LocationId(0);

/// The address and length of a `[u32]` in global memory.
#[derive(Clone, Copy)]
pub struct Slice(pub Value, pub Value);

/// A function and the block that is being filled.
pub struct Kit {
    pub function: Function,
    pub block: Block,
}

pub fn class_of(ty: Type) -> Class {
    match ty {
        Type::Pred => Class::Pred,
        Type::F32 => Class::F32,
        _ if ty.bits() == 64 => Class::B64,
        _ => Class::B32,
    }
}

impl Kit {
    pub fn new(threads: u32) -> Self {
        let mut function = Function::new([threads, 1, 1]);
        let frame = Frame { package: "tests", file: "kernel.rs".into(), line: 1, column: 1 };
        function.locations.push(Location { frames: vec![frame] });
        Self { block: function.entry(), function }
    }

    pub fn named(&mut self, name: &str, value: Value) -> Value {
        self.function.name(value, name);
        value
    }

    pub fn scalar(&mut self, name: &str, ty: Type) -> Value {
        let id = ParameterId(self.function.parameters.len() as u32);
        let (bytes, align) = (ty.bytes(), ty.bytes());
        self.function.parameters.push(Parameter {
            name: name.into(),
            scalar: Some(ty),
            bytes,
            align,
            buffer: None,
        });
        let address = self.function.parameter_address(id);
        self.op(Op::ld(Space::Param, ty), &[address])
    }

    pub fn slice(&mut self, name: &str) -> Slice {
        let address = self.scalar(name, Type::U64);
        let address = self.named(name, address);
        let length = self.scalar(&format!("{name}_len"), Type::U64);
        self.function.assume_range(length, 0, MAX_LENGTH - 1);
        self.function.assume_aligned(address, 4);
        let parameter = ParameterId(self.function.parameters.len() as u32 - 1);
        self.function.buffers.push(Buffer { start: address, length: parameter, element_bytes: 4 });
        Slice(address, length)
    }

    pub fn thread(&mut self) -> Value {
        self.function.special(self.block, Special::Tid(Axis::X), HERE)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(class_of(ty), bits)
    }

    /// An operation with one result.
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        self.marked(op, args, None)
    }

    pub fn marked(&mut self, op: Op, args: &[Value], must_fit: Option<Type>) -> Value {
        let results = &[class_of(op.form().operands[0].ty)];
        self.function.emit(self.block, Emit { op, args, results, must_fit, location: HERE })[0]
    }

    /// An operation on a value and a constant.
    pub fn with(&mut self, op: Op, value: Value, bits: u64) -> Value {
        let constant = self.constant(op.form().operands[2].ty, bits);
        self.op(op, &[value, constant])
    }

    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.function
            .emit(self.block, Emit { op, args, results: &[], must_fit: None, location: HERE });
    }

    pub fn widen(&mut self, value: Value) -> Value {
        self.op(Op::cvt(Type::U64, Type::U32), &[value])
    }

    pub fn less(&mut self, a: Value, b: Value) -> Value {
        self.op(Op::setp(Compare::Lt, self.function.class(a).integer(false)), &[a, b])
    }

    pub fn site(&mut self, label: &str) -> CheckId {
        let location = self.function.locations[0].clone();
        let message = vec![MessagePart::Text(label.into())];
        self.function.checks.push(CheckSite { location, message });
        CheckId(self.function.checks.len() as u32 - 1)
    }

    /// The address of an element, after a check with this label.
    pub fn element(&mut self, Slice(address, length): Slice, index: Value, label: &str) -> Value {
        let (ok, site) = (self.less(index, length), self.site(label));
        self.function.check(self.block, ok, site, &[index, length], HERE);
        let offset = self.with(Op::mul(Type::U64), index, 4);
        self.op(Op::add(Type::U64), &[address, offset])
    }

    pub fn load(&mut self, slice: Slice, index: Value, label: &str) -> Value {
        let address = self.element(slice, index, label);
        self.op(Op::ld(Space::Global, Type::U32), &[address])
    }

    pub fn store(&mut self, slice: Slice, index: Value, value: Value, label: &str) {
        let address = self.element(slice, index, label);
        self.effect(Op::st(Space::Global, Type::U32), &[address, value]);
    }

    /// Stores a result without a check.
    pub fn output(&mut self, value: Value) {
        let address = self.scalar("out", Type::U64);
        self.effect(Op::st(Space::Global, self.function.class(value).ty()), &[address, value]);
    }

    /// Goes on where the condition holds, and returns the block for where it does not.
    pub fn fork(&mut self, condition: Value) -> Block {
        let (then, otherwise) = (self.function.add_block(), self.function.add_block());
        self.function.branch(self.block, condition, then, otherwise);
        self.block = then;
        otherwise
    }

    /// Goes on in a block that these edges jump to, and returns its parameters.
    pub fn join(&mut self, edges: &[(Block, Vec<Value>)]) -> Vec<Value> {
        self.block = self.function.add_block();
        edges.iter().for_each(|(from, args)| self.function.jump(*from, self.block, args));
        let classes: Vec<_> = edges[0].1.iter().map(|&arg| self.function.class(arg)).collect();
        classes
            .into_iter()
            .map(|class| self.function.add_block_parameter(self.block, class))
            .collect()
    }

    /// `for i in 0..end`, with `state` handed from round to round.
    pub fn count_to(
        &mut self,
        end: Value,
        state: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let ty = self.function.class(end).integer(false);
        let zero = self.constant(ty, 0);
        let any = self.less(zero, end);
        let skipped = self.fork(any);
        let parameters = self.join(&[(self.block, [&[zero], state].concat())]);
        let (header, i) = (self.block, self.named("i", parameters[0]));
        let next_state = body(self, i, &parameters[1..]);
        let next = self.with(Op::add(ty), i, 1);
        let more = self.less(next, end);
        let finished = self.fork(more);
        self.function.jump(self.block, header, &[&[next], &next_state[..]].concat());
        self.join(&[(skipped, state.to_vec()), (finished, next_state)])
    }

    pub fn compile(mut self, passes: Passes) -> Output {
        self.function.exit(self.block);
        let (entry, target) = ("kernel".into(), Target::Sm80);
        let options = Options {
            entry,
            target,
            cluster: [1; 3],
            max_registers: None,
            blocks_per_sm: None,
            passes,
        };
        let output = compile(self.function, &options);
        if let Err(error) = ptx_dsl_ir::verify(&output.module) {
            panic!("{error}\n{}", output.module.print(false));
        }
        output
    }
}

/// The label of the check that failed, and the first two values that it reported.
pub type Failed = Option<(String, [u64; 2])>;

/// Runs one thread of a kernel whose parameters are the slices and then the numbers.
pub fn run(output: &Output, slices: &mut [Vec<u32>], numbers: &[u64]) -> Result<Failed, String> {
    let simulator = Simulator::new(Target::Sm80, ptx_sim::Options::default());
    let module = simulator.load(&output.module.print(false)).map_err(|error| error.to_string())?;
    let upload = |bytes: &[u8]| {
        let address = simulator.allocate(bytes.len().max(1) as u64).unwrap();
        simulator.write(address, bytes).unwrap();
        address
    };
    let mut record = FailureRecord::default();
    let record_address = upload(bytemuck::bytes_of(&record));
    if let Some(global) = module.global(FAILURE_RECORD_SYMBOL) {
        simulator.write(global.address, &record_address.to_le_bytes()).unwrap();
    }
    let uploaded =
        slices.iter().flat_map(|slice| [upload(bytemuck::cast_slice(slice)), slice.len() as u64]);
    let parameters: Vec<u64> = uploaded.chain(numbers.iter().copied()).collect();
    let launch =
        Launch::new([1; 3], [1; 3], output.dynamic_shared_bytes, bytemuck::cast_slice(&parameters));
    let outcome = simulator.launch(&module.entries()[0], launch);
    simulator.read(record_address, bytemuck::bytes_of_mut(&mut record)).unwrap();
    if outcome.is_err() != (output.failure_traps && record.published == 1) {
        return Err(outcome.map_or_else(|failure| failure.to_string(), |_| "no trap".into()));
    }
    for (slice, address) in slices.iter_mut().zip(parameters.iter().step_by(2)) {
        simulator.read(*address, bytemuck::cast_slice_mut(slice)).unwrap();
    }
    let [first, second, _] = record.values;
    let label = || output.checks[record.site as usize].describe(&record.values);
    Ok((record.published == 1).then(|| (label(), [first, second])))
}

/// The statements of the kernel.
pub fn body(output: &Output) -> String {
    let ptx = output.module.print(false);
    let lines = ptx
        .lines()
        .skip_while(|line| !line.contains(".entry"))
        .skip_while(|line| !line.is_empty())
        .skip(1);
    let statements = lines.take_while(|line| *line != "}");
    statements.map(|line| format!("{line}\n")).collect()
}
