//! The ways to delete or weaken one synchronising instruction.

use std::collections::HashMap;

use ptx_dsl_ir::{
    Function, Instruction, Module, Op, Operand, Scope, Semantics, Space, Statement, Target, Type,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Fence,
    GroupWait,
    MbarrierWait,
    Commit,
    Barrier,
    Arrival,
    Count,
    WgmmaFence,
    WgmmaCommit,
    WgmmaWait,
    Ordering,
    Scope,
}

enum Edit {
    Delete,
    Become(Op),
    /// Adds to the operand with this index.
    Add(usize, i32),
    /// A wait that is true at once.
    Pass,
    Trap,
}

/// A synchronising instruction of the kernel.
pub struct Point {
    /// Its opcode, and which of those with that opcode it is, from 1.
    pub name: String,
    /// The kernel with a `trap` in its place, to tell whether it ever runs.
    pub probe: String,
    pub mutants: Vec<Mutant>,
}

pub struct Mutant {
    pub kind: Kind,
    pub change: String,
    pub ptx: String,
}

pub fn points(ptx: &str) -> Vec<Point> {
    let module = ptx_dsl_ir::parse(ptx).unwrap();
    let kernel = module.kernels().next().unwrap();
    let mut seen = HashMap::new();
    let mut points = Vec::new();
    for (at, statement) in kernel.statements.iter().enumerate() {
        let Statement::Instruction(instruction) = statement else { continue };
        let edits = edits(instruction);
        if edits.is_empty() || is_retry(kernel, at, instruction) {
            continue;
        }
        let ordinal = seen.entry(instruction.op.to_string()).and_modify(|n| *n += 1).or_insert(1);
        let mutant = |(kind, edit): (Kind, Edit)| {
            let change = match edit {
                Edit::Become(op) => format!("becomes {op}"),
                Edit::Add(_, amount) => format!("counts {amount:+}"),
                _ => "deleted".to_owned(),
            };
            Mutant { kind, change, ptx: apply(&module, at, &edit) }
        };
        points.push(Point {
            name: format!("{} #{ordinal}", instruction.op),
            probe: apply(&module, at, &Edit::Trap),
            mutants: edits.into_iter().map(mutant).collect(),
        });
    }
    points
}

fn is_wait(op: Op) -> bool {
    matches!(op, Op::MbarrierTestWait { .. } | Op::MbarrierTryWait { .. })
}

/// Whether this is the slow path of the wait just above it, with which it is mutated.
fn is_retry(kernel: &Function, at: usize, wait: &Instruction) -> bool {
    let same = |statement: &Statement| {
        matches!(statement, Statement::Instruction(first)
            if first.op == wait.op && first.operands[1..] == wait.operands[1..])
    };
    is_wait(wait.op) && kernel.statements[at.saturating_sub(6)..at].iter().any(same)
}

fn edits(instruction: &Instruction) -> Vec<(Kind, Edit)> {
    use Edit::{Add, Become, Delete, Pass};
    let counts = |operand, step: i32| [step, -step].map(|by| (Kind::Count, Add(operand, by)));
    let fence = |space| (Kind::Fence, Become(Op::FenceProxyAsync { space }));
    let mut edits = match instruction.op {
        Op::Fence { .. }
        | Op::MembarCta
        | Op::MembarGl
        | Op::MembarSys
        | Op::FenceMbarrierInit
        | Op::FenceTensormapRelease { .. }
        | Op::FenceTensormapAcquire { .. } => {
            vec![(Kind::Fence, Delete)]
        }
        Op::FenceProxyAsync { space } => {
            let others = [Space::Shared, Space::Global].into_iter().filter(|&other| other != space);
            others.map(fence).chain([(Kind::Fence, Delete)]).collect()
        }
        Op::CpAsyncWaitAll => vec![(Kind::GroupWait, Delete)],
        Op::BulkWaitGroup { read: false } => vec![
            (Kind::GroupWait, Delete),
            (Kind::GroupWait, Become(Op::BulkWaitGroup { read: true })),
            (Kind::Count, Add(0, 1)),
        ],
        Op::CpAsyncWaitGroup | Op::BulkWaitGroup { .. } => {
            vec![(Kind::GroupWait, Delete), (Kind::Count, Add(0, 1))]
        }
        Op::WgmmaFence => vec![(Kind::WgmmaFence, Delete)],
        Op::WgmmaCommitGroup => vec![(Kind::WgmmaCommit, Delete)],
        Op::WgmmaWaitGroup => vec![(Kind::WgmmaWait, Delete), (Kind::WgmmaWait, Add(0, 1))],
        op if is_wait(op) => vec![(Kind::MbarrierWait, Pass)],
        Op::CpAsyncCommitGroup | Op::BulkCommitGroup => vec![(Kind::Commit, Delete)],
        Op::BarSync { aligned } if instruction.operands.len() == 2 => {
            let weaker = [Delete, Become(Op::BarArrive { aligned })];
            weaker.map(|edit| (Kind::Barrier, edit)).into_iter().chain(counts(1, 32)).collect()
        }
        Op::BarArrive { .. } => {
            [(Kind::Barrier, Delete)].into_iter().chain(counts(1, 32)).collect()
        }
        Op::BarSync { .. }
        | Op::BarWarpSync
        | Op::ClusterArrive { .. }
        | Op::ClusterWait { .. } => vec![(Kind::Barrier, Delete)],
        Op::MbarrierInit { .. } => counts(1, 1).into(),
        Op::MbarrierExpectTx { .. } => counts(1, 16).into(),
        Op::MbarrierArrive { expect_tx: true, .. } => {
            [(Kind::Arrival, Delete)].into_iter().chain(counts(2, 16)).collect()
        }
        Op::MbarrierArrive { .. } => vec![(Kind::Arrival, Delete)],
        Op::CpAsyncMbarrierArrive { noinc, space } => vec![
            (Kind::Arrival, Delete),
            (Kind::Count, Become(Op::CpAsyncMbarrierArrive { noinc: !noinc, space })),
        ],
        _ => Vec::new(),
    };
    edits.extend(relaxed(instruction.op).map(|op| (Kind::Ordering, Become(op))));
    edits.extend(narrowed(instruction.op).map(|op| (Kind::Scope, Become(op))));
    edits
}

/// The operation with the next weaker ordering.
fn relaxed(mut op: Op) -> Option<Op> {
    use Semantics::{AcqRel, Acquire, Relaxed, Release, Volatile};
    match &mut op {
        Op::Ld { semantics: ordering @ Some(Relaxed | Volatile), scope, .. }
        | Op::St { semantics: ordering @ Some(Relaxed | Volatile), scope, .. } => {
            (*ordering, *scope) = (None, None);
        }
        Op::Ld { semantics: Some(ordering @ Acquire), .. }
        | Op::St { semantics: Some(ordering @ Release), .. }
        | Op::Red { semantics: Some(ordering @ Release), .. }
        | Op::Atom { semantics: Some(ordering @ (Acquire | Release | AcqRel)), .. } => {
            *ordering = Relaxed;
        }
        Op::MbarrierArrive { semantics, scope, no_complete: false, .. }
        | Op::MbarrierTestWait { semantics, scope, .. }
        | Op::MbarrierTryWait { semantics, scope, .. }
            if *semantics != Some(Relaxed) =>
        {
            (*semantics, *scope) = (Some(Relaxed), scope.or(Some(Scope::Cta)));
        }
        Op::ClusterArrive { semantics: semantics @ (None | Some(Release)), .. } => {
            *semantics = Some(Relaxed)
        }
        _ => return None,
    }
    Some(op)
}

/// The operation with its scope cut down to the block.
fn narrowed(mut op: Op) -> Option<Op> {
    let scope = match &mut op {
        Op::Atom { scope, space, .. } | Op::Red { scope, space, .. } if *space != Space::Shared => {
            scope.get_or_insert(Scope::Gpu)
        }
        Op::Fence { scope, .. }
        | Op::Ld { scope: Some(scope), .. }
        | Op::St { scope: Some(scope), .. }
        | Op::MbarrierArrive { scope: Some(scope), .. }
        | Op::MbarrierTestWait { scope: Some(scope), .. }
        | Op::MbarrierTryWait { scope: Some(scope), .. } => scope,
        _ => return None,
    };
    (std::mem::replace(scope, Scope::Cta) != Scope::Cta).then_some(op)
}

fn apply(module: &Module, at: usize, edit: &Edit) -> String {
    let mut module = module.clone();
    let name = module.kernels().next().unwrap().name.clone();
    let kernel = module.functions.iter_mut().find(|function| function.name == name).unwrap();
    let Statement::Instruction(mut instruction) = kernel.statements[at].clone() else {
        unreachable!("only instructions are mutated")
    };
    let mut before = None;
    match *edit {
        Edit::Delete => {}
        Edit::Trap => (instruction.op, instruction.operands) = (Op::Trap, Vec::new()),
        Edit::Pass => {
            instruction.op = Op::Mov { ty: Type::Pred };
            instruction.operands = vec![instruction.operands[0].clone(), Operand::Immediate(1)];
        }
        Edit::Become(op) => {
            let end = kernel.statements.len().min(at + 7);
            for later in at + 1..end {
                if let Statement::Instruction(mut retry) = kernel.statements[later].clone()
                    && retry.op == instruction.op
                    && is_retry(kernel, later, &retry)
                {
                    retry.op = op;
                    kernel.statements[later] = Statement::Instruction(retry);
                }
            }
            instruction.op = op;
        }
        Edit::Add(operand, amount) => match &mut instruction.operands[operand] {
            Operand::Immediate(count) => *count = count.wrapping_add_signed(amount.into()),
            count => {
                let sum = Operand::from(kernel.add_register("%mutated", Type::B32));
                let amount = Operand::Immediate(amount as u64);
                let add = Op::Add { round: None, ftz: false, sat: false, ty: Type::S32 };
                before = Some(Instruction::new(
                    add,
                    [sum.clone(), std::mem::replace(count, sum), amount],
                ));
            }
        },
    }
    let kept = (!matches!(edit, Edit::Delete)).then_some(instruction);
    kernel.statements.splice(at..=at, before.into_iter().chain(kept).map(Statement::Instruction));
    // Relaxed arrivals and waits are newer than most kernels.
    module.target = Target::Sm90a;
    module.version = module.lowest_version();
    module.print(false)
}
