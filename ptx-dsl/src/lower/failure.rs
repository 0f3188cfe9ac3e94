//! What a thread does when a check fails: it calls a function that tells the host.
//!
//! A call keeps each failure path to one line. It also keeps the paths from meeting in one block, at
//! which ptxas would reconverge the warp, making failed lanes wait for the others.

use crate::abi::{CheckSite, FAILURE_VALUES, FailureRecord};
use crate::ssa::{
    Block, Cfg, CheckId, Class, Effect, Emit, Folder, Function, Id, Instruction, InstructionId,
    Kind, LocationId, Parameter, ParameterId, Scope, Symbol, Terminator, Value,
};
use ptx_dsl_ir::{AtomicOp, Axis, Compare, Op, Semantics, Shape, Space, Special, Statement, Type};
use rustc_hash::FxHashMap;
use std::mem::offset_of;

/// What a failing thread has to tell.
pub(super) struct Report {
    pub site: Value,
    pub values: [Option<Value>; FAILURE_VALUES],
}

impl Report {
    pub fn select(
        folder: &mut Folder<'_>,
        condition: Value,
        then: &Self,
        otherwise: &Self,
    ) -> Self {
        let site = folder.select(condition, then.site, otherwise.site);
        let values =
            std::array::from_fn(|slot| match (then.values[slot], otherwise.values[slot]) {
                (Some(a), Some(b)) if a != b => {
                    let [a, b] = [a, b].map(|value| folder.resize(value, Class::B64));
                    Some(folder.select(condition, a, b))
                }
                (a, b) => a.or(b),
            });
        Self { site, values }
    }
}

/// The ways in which a kernel can fail.
#[derive(Default)]
pub(super) struct Failures {
    sites: Vec<CheckSite>,
    /// The copies of a check in an unrolled loop share a number.
    numbers: FxHashMap<CheckSite, usize>,
    /// Blocks that still need their call.
    blocks: Vec<(Block, Report, LocationId)>,
}

impl Failures {
    pub fn report(&mut self, function: &mut Function, check: CheckId, values: &[Value]) -> Report {
        let site = &function.checks[check.index()];
        let number = *self.numbers.entry(site.clone()).or_insert_with(|| {
            self.sites.push(site.clone());
            self.sites.len() - 1
        });
        let site = function.constant(Class::B32, number as u64);
        Report { site, values: std::array::from_fn(|slot| values.get(slot).copied()) }
    }

    /// What an instruction would report, if it is a check.
    pub fn report_of(&mut self, function: &mut Function, id: InstructionId) -> Option<Report> {
        let Kind::Check(check) = function.instructions[id].kind else { return None };
        let args = function.instructions[id].args.clone();
        Some(self.report(function, check, &args[1..]))
    }

    /// Makes `block` end in this failure. Its terminator is never reached.
    pub fn add(&mut self, function: &mut Function, block: Block, report: Report, at: LocationId) {
        function.blocks[block].cold = Some("failed");
        self.blocks.push((block, report, at));
    }

    /// Adds the calls. Gives the sites by number, and the function to call if there are any.
    pub fn finish(
        self,
        function: &mut Function,
        traps: bool,
    ) -> (Vec<CheckSite>, Option<Function>) {
        let used = |report: &Report| {
            report.values.iter().rposition(Option::is_some).map_or(0, |last| last + 1)
        };
        let Some(values) = self.blocks.iter().map(|(_, report, _)| used(report)).max() else {
            return (Vec::new(), None);
        };
        let (callee, zero) =
            (function.address(Symbol::Reporter, 0), function.constant(Class::B64, 0));
        let has_products = super::products::has_any(function);
        for (block, report, location) in self.blocks {
            let mut folder = Folder { function, scope: &mut Scope::default(), block, location };
            let mut args = vec![callee, report.site];
            args.extend(
                report.values[..values]
                    .iter()
                    .map(|value| folder.resize(value.unwrap_or(zero), Class::B64)),
            );
            effect(&mut folder, Op::Call { uni: false }, &args);
            if has_products {
                // No thread gets here. But if ptxas sees a divergent path end with a product in
                // flight, it serialises all of them, so this path has no end.
                let endless = cold_block(function, "unreached");
                function.jump(block, endless, &[]);
                function.jump(endless, endless, &[]);
            }
        }
        (self.sites, Some(reporter(function.block_shape, values, traps)))
    }
}

/// The function of a site and this many values.
fn reporter(block_shape: [u32; 3], values: usize, traps: bool) -> Function {
    let mut function = Function::new(block_shape);
    let (block, location) = (function.entry(), LocationId(0));
    let mut folder =
        Folder { function: &mut function, scope: &mut Scope::default(), block, location };
    let mut parameter = |name: String, class: Class| {
        let (ty, id) = (class.integer(false), ParameterId::new(folder.function.parameters.len()));
        let address = folder.function.parameter_address(id);
        let declared = Parameter {
            name: name.clone(),
            scalar: Some(ty),
            bytes: ty.bytes(),
            align: ty.bytes(),
            buffer: None,
        };
        folder.function.parameters.push(declared);
        let value = folder.op(Op::ld(Space::Param, ty), &[address], class);
        folder.function.name(value, &name);
        value
    };
    let site = parameter("site".into(), Class::B32);
    let values = std::array::from_fn(|slot| {
        (slot < values).then(|| parameter(format!("value{slot}"), Class::B64))
    });
    claim_and_publish(&mut folder, &Report { site, values }, traps);
    function
}

fn cold_block(function: &mut Function, label: &'static str) -> Block {
    let block = function.add_block();
    function.blocks[block].cold = Some(label);
    block
}

fn claim_and_publish(folder: &mut Folder<'_>, report: &Report, traps: bool) {
    let record = folder.function.address(Symbol::FailureRecord, 0);
    let record = folder.op(Op::ld(Space::Global, Type::U64), &[record], Class::B64);
    folder.function.name(record, "record");
    let (trap, end) =
        (cold_block(folder.function, "trap"), cold_block(folder.function, "reported"));
    leave_if(folder, record, Compare::Eq, trap);

    let claim = folder.function.address(Symbol::FailureClaim, 0);
    let one = folder.function.constant(Class::B32, 1);
    let exchange = Op::atom(Space::Global, AtomicOp::Exch, Type::B32);
    let taken = folder.op(exchange, &[claim, one], Class::B32);
    folder.function.name(taken, "taken");
    leave_if(folder, taken, Compare::Ne, end);

    write_record(folder, record, report);
    let (relaxed, system) = (Some(Semantics::Relaxed), ptx_dsl_ir::Scope::Sys);
    let fence = Op::Fence { semantics: Some(Semantics::AcqRel), scope: system };
    effect(folder, fence, &[]);
    const { assert!(offset_of!(FailureRecord, published) == 0) };
    effect(
        folder,
        Op::store(relaxed, Some(system), Space::Global, None, Type::U32),
        &[record, one],
    );
    if !traps {
        folder.function.jump(folder.block, end, &[]);
        return folder.function.exit(end);
    }
    // A trap in any thread stops them all, so none may trap before the host can see the record.
    effect(folder, fence, &[]);
    folder.function.jump(folder.block, end, &[]);
    folder.block = end;
    let poll = Op::load(relaxed, Some(system), Space::Global, None, Type::U32);
    let published = folder.op(poll, &[record], Class::B32);
    folder.function.name(published, "published");
    leave_if(folder, published, Compare::Eq, end);
}

/// Goes to `target` if the value compares like this with zero, and otherwise on in a new block.
fn leave_if(folder: &mut Folder<'_>, value: Value, compare: Compare, target: Block) {
    let class = folder.function.class(value);
    let zero = folder.function.constant(class, 0);
    let leaves = folder.op(Op::setp(compare, class.integer(false)), &[value, zero], Class::Pred);
    let [edge, next] = [(); 2].map(|()| cold_block(folder.function, "report"));
    folder.function.jump(edge, target, &[]);
    folder.function.branch(folder.block, leaves, edge, next);
    folder.block = next;
}

fn write_record(folder: &mut Folder<'_>, record: Value, report: &Report) {
    let mut fields = vec![(offset_of!(FailureRecord, site), report.site)];
    let block =
        Axis::ALL.map(|axis| (offset_of!(FailureRecord, block), axis, Special::Ctaid(axis)));
    let thread =
        Axis::ALL.map(|axis| (offset_of!(FailureRecord, thread), axis, Special::Tid(axis)));
    for (start, axis, special) in block.into_iter().chain(thread) {
        let value = folder.function.special(folder.block, special, folder.location);
        fields.push((start + axis as usize * size_of::<u32>(), value));
    }
    let offsets = (offset_of!(FailureRecord, values)..).step_by(size_of::<u64>());
    fields.extend(offsets.zip(report.values).filter_map(|(offset, value)| Some((offset, value?))));
    for (offset, value) in fields {
        // The record starts out zeroed.
        if folder.function.as_constant(value) != Some(0) {
            let store = Op::st(Space::Global, folder.function.class(value).integer(false));
            effect(folder, store, &[record, value]).offsets.push((0, offset as i32));
        }
    }
}

fn effect<'a>(folder: &'a mut Folder<'_>, op: Op, args: &[Value]) -> &'a mut Instruction {
    let emit = Emit { op, args, results: &[], must_fit: None, location: folder.location };
    let id = folder.function.add_instruction(emit);
    folder.function.blocks[folder.block].instructions.push(id);
    &mut folder.function.instructions[id]
}

/// Whether something could be left waiting for a thread that exits early.
pub(super) fn must_trap(function: &Function) -> bool {
    let cfg = Cfg::new(function);
    let mut instructions = cfg.order.iter().flat_map(|&block| function.instructions_of(block));
    let does_more_than_compute = |statement: &Statement| match statement {
        Statement::Instruction(instruction) => {
            !matches!(
                instruction.op,
                Op::Ld { semantics: None, .. } | Op::St { semantics: None, .. }
            ) && !instruction.op.form().is_pure()
        }
        other => matches!(other, Statement::Opaque(_)),
    };
    instructions.any(involves_others)
        || function
            .snippets
            .iter()
            .flat_map(|snippet| &snippet.body.statements)
            .any(does_more_than_compute)
        || polls(function, &cfg)
}

/// A barrier for the whole block does not count: it stops waiting for a thread that has exited.
fn involves_others(instruction: &Instruction) -> bool {
    let (Kind::Op(op), Effect::Load | Effect::Observable) = (instruction.kind, instruction.effect)
    else {
        return false;
    };
    let form = op.form();
    let counts_threads = match op {
        Op::BarArrive { .. } => true,
        Op::BarSync { .. } => instruction.args.len() > 1,
        Op::BarRed { .. } => instruction.args.len() > 2,
        _ => false,
    };
    counts_threads
        || form.effects.asynchronous
        || ["mbarrier", "cluster"].iter().any(|family| op.mnemonic().contains(family))
        || form.operands.iter().any(|slot| slot.shape == Shape::Address(Space::SharedCluster))
}

/// Whether a branch in a loop depends on a strong read in a loop.
fn polls(function: &Function, cfg: &Cfg) -> bool {
    let depths = cfg.loop_depths();
    let in_loops = || cfg.order.iter().copied().filter(|&block| depths[block] > 0);
    let conditions = in_loops().filter_map(|block| match function.blocks[block].terminator {
        Terminator::Branch { condition, .. } => Some(condition),
        _ => None,
    });
    let decides = function.dependencies(cfg, conditions.collect());
    in_loops().flat_map(|block| function.instructions_of(block)).any(|instruction| {
        instruction.effect == Effect::Observable
            && instruction.results.iter().any(|&result| decides[result])
            && matches!(instruction.kind, Kind::Op(op) if !op.form().effects.reads.is_empty())
            && function.snippet_of(instruction).is_none()
    })
}
