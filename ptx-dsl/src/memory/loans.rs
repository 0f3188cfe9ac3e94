//! What a kernel does with the stages that it borrows, found when all of it has been staged.
//!
//! A loan gets its addresses as parameters of a block of its own, which no folding looks through.
//! Whatever is computed from them belongs to the loan, in whichever handle it travels. Questions
//! about a loan are parameters too, and get their constant answers here.

use crate::ssa::{
    Block, Cfg, Class, Effect, Function, Instruction, Kind, LocationId, Table, Value,
};
use crate::stage::builder::Builder;
use crate::stage::duties::{Mark, Stretch};
use crate::stage::raw::Raw;
use ptx_dsl_ir::{Op, Space, Spaces, Type};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

const FORGOTTEN: &str = "this stage is not released on every path: a `break`, `continue`, `return` \
     or branch leaves it out, and the ring would wait for it for ever";
const TOO_LATE: &str = "this uses a stage after its release, when it may be being filled again: \
     release it later, or copy the values out first";
const STILL_READ: &str = "a `wgmma` may still be reading the stage that is released here: wait for \
     it first, or keep one product in flight with `release_later`";

/// One `lend` in the source.
pub(crate) struct Record {
    pub stages: usize,
    pub start: Mark,
    pub end: Option<Block>,
    /// Each address, and which of the stage's allocations it lies in.
    pub addresses: Vec<(Value, usize)>,
}

/// Something that only the whole kernel can tell. The number is that of a loan or of its stages.
#[derive(Clone, Copy)]
pub(crate) enum Question {
    FencesBefore(usize),
    FencesAfter(usize),
    UsesCpAsync(usize),
    AnyFencesAfter(usize),
}

#[derive(Default)]
pub(crate) struct Loans {
    pub stages: usize,
    pub records: Vec<Record>,
    /// Points at which no `wgmma` may be reading what was given back to these stages.
    pub idle: Vec<(usize, Mark)>,
    /// With the block whose jump is to carry the answer.
    questions: Vec<(Question, Block)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Load,
    Store,
    CpAsync,
    AsyncRead,
    AsyncWrite,
}

impl Access {
    fn of(instruction: &Instruction) -> Option<Self> {
        let Kind::Op(op) = instruction.kind else { return None };
        let (effects, shared) = (op.form().effects, Spaces::of(Space::Shared));
        let (reads, writes) = (effects.reads.overlaps(shared), effects.writes.overlaps(shared));
        match op {
            Op::CpAsync { .. } => Some(Self::CpAsync),
            Op::StAsync { .. } | Op::RedAsync { .. } => Some(Self::Store),
            _ if !reads && !writes => None,
            _ if effects.asynchronous && writes => Some(Self::AsyncWrite),
            _ if effects.asynchronous => Some(Self::AsyncRead),
            _ if writes => Some(Self::Store),
            _ => Some(Self::Load),
        }
    }

    fn is_ordinary(self) -> bool {
        matches!(self, Self::Load | Self::Store | Self::CpAsync)
    }
}

/// An instruction that touches a stage.
struct Use {
    loan: usize,
    allocation: usize,
    access: Access,
    block: Block,
    index: usize,
}

/// For each value, the loans and allocations that it is an address in.
type Provenance = Table<Value, SmallVec<[(usize, usize); 1]>>;

fn provenance(function: &Function, cfg: &Cfg, records: &[Record]) -> Provenance {
    let mut table = Provenance::filled(function.values.len(), SmallVec::new());
    for (loan, record) in records.iter().enumerate() {
        for &(address, allocation) in &record.addresses {
            table[address].push((loan, allocation));
        }
    }
    let mut flows = Vec::new();
    for &block in &cfg.order {
        for &from in &cfg.predecessors[block] {
            let parameters = function.blocks[block].parameters.iter().copied();
            flows.extend(function.jump_args(from).iter().copied().zip(parameters));
        }
        for instruction in function.instructions_of(block).filter(|it| it.effect == Effect::Pure) {
            for &result in
                instruction.results.iter().filter(|&&it| function.class(it) != Class::Pred)
            {
                flows.extend(instruction.args.iter().map(|&arg| (arg, result)));
            }
        }
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &(from, to) in &flows {
            for source in table[from].clone() {
                if !table[to].contains(&source) {
                    table[to].push(source);
                    changed = true;
                }
            }
        }
    }
    table
}

fn uses(function: &Function, records: &[Record]) -> Vec<Use> {
    let cfg = Cfg::new(function);
    let (provenance, mut uses) = (provenance(function, &cfg, records), Vec::new());
    for &block in &cfg.order {
        for (index, instruction) in function.instructions_of(block).enumerate() {
            for &(loan, allocation) in instruction.args.iter().flat_map(|&arg| &provenance[arg]) {
                let used = |access| Use { loan, allocation, access, block, index };
                uses.extend(Access::of(instruction).map(used));
            }
        }
    }
    uses
}

/// How far a `wgmma` has got: `None` before its commit, and then the number of younger groups.
type Age = Option<u64>;

/// Its age after these instructions, unless they wait for it.
fn aged<'a>(
    function: &Function,
    mut age: Age,
    instructions: impl Iterator<Item = &'a Instruction>,
) -> Option<Age> {
    /// Ages stop here, so that loops end. No wait leaves more groups pending.
    const OLDEST: u64 = 64;
    for instruction in instructions {
        match instruction.kind {
            Kind::Op(Op::WgmmaCommitGroup) => age = Some(age.map_or(0, |age| OLDEST.min(age + 1))),
            Kind::Op(Op::WgmmaWaitGroup) if age >= function.as_constant(instruction.args[0]) => {
                return None;
            }
            _ => {}
        }
    }
    Some(age)
}

impl Loans {
    /// A point that needs the stage idle, and that a thread can reach while this `wgmma` runs.
    fn outlived_by(&self, function: &Function, wgmma: &Use) -> Option<LocationId> {
        let record = &self.records[wgmma.loan];
        let mut seen = FxHashSet::default();
        let mut work = vec![(wgmma.block, wgmma.index, None, false)];
        while let Some((block, skipped, age, was_returned)) = work.pop() {
            let is_returned = was_returned || record.end == Some(block);
            let needs_idle =
                |(stages, mark): &&(usize, Mark)| (*stages, mark.block) == (record.stages, block);
            if is_returned && let Some((_, mark)) = self.idle.iter().find(needs_idle) {
                return Some(mark.location);
            }
            if let Some(age) = aged(function, age, function.instructions_of(block).skip(skipped)) {
                let next = function.blocks[block].terminator.successors().into_iter();
                let states = next.map(|next| (next, 0, age, is_returned));
                work.extend(states.filter(|&state| seen.insert(state)));
            }
        }
        None
    }

    fn answer(&self, question: Question, uses: &[Use]) -> bool {
        let stages_of = |used: &Use| self.records[used.loan].stages;
        let meets = |own: &Use, is_other: &dyn Fn(&Use) -> bool| {
            uses.iter().any(|other| {
                (stages_of(other), other.allocation) == (stages_of(own), own.allocation)
                    && is_other(other)
            })
        };
        let is_overwritten = |own: &Use| {
            own.access.is_ordinary() && meets(own, &|other| other.access == Access::AsyncWrite)
        };
        uses.iter().any(|own| match question {
            Question::FencesBefore(loan) => {
                let writes = |other: &Use| {
                    other.loan != loan && matches!(other.access, Access::Store | Access::CpAsync)
                };
                own.loan == loan && own.access == Access::AsyncRead && meets(own, &writes)
            }
            Question::FencesAfter(loan) => own.loan == loan && is_overwritten(own),
            Question::UsesCpAsync(loan) => own.loan == loan && own.access == Access::CpAsync,
            Question::AnyFencesAfter(stages) => stages_of(own) == stages && is_overwritten(own),
        })
    }
}

impl Builder {
    /// The answer, which is a constant for the optimiser but not yet for staging.
    pub fn ask(&mut self, question: Question) -> Raw {
        self.memory.loans.questions.push((question, self.block));
        let block = self.mark().block;
        let answer = self.function.add_block_parameter(block, Class::Pred);
        self.wrap(Type::Pred, answer)
    }

    /// Refuses the misuse of a stage, and answers the questions.
    pub fn settle_loans(&mut self) {
        let loans = std::mem::take(&mut self.memory.loans);
        if loans.stages == 0 {
            return;
        }
        let uses = uses(&self.function, &loans.records);
        for (loan, record) in loans.records.iter().enumerate() {
            let held = Stretch::new(&self.function, record.start.block, record.end.as_slice());
            if held.reaches_exit || held.returns_to_start {
                self.refuse_at(record.start.location, FORGOTTEN);
            }
            for used in uses.iter().filter(|used| used.loan == loan) {
                let id = self.function.blocks[used.block].instructions[used.index];
                let Instruction { kind, location, .. } = self.function.instructions[id];
                if !held.blocks[used.block] {
                    self.refuse_at(location, TOO_LATE);
                }
                if matches!(kind, Kind::Op(Op::Wgmma { .. } | Op::WgmmaFromRegisters { .. }))
                    && let Some(location) = loans.outlived_by(&self.function, used)
                {
                    self.refuse_at(location, STILL_READ);
                }
            }
        }
        for &(question, from) in &loans.questions {
            let answer = self.function.constant(Class::Pred, loans.answer(question, &uses).into());
            self.function.append_arg(from, answer);
        }
    }
}
