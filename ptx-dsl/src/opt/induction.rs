//! Facts about block parameters: whatever holds on entry, and again on each back edge given that it
//! held before, holds in every round.

use crate::ssa::{
    Arithmetic, Binary, Block, Cfg, Comparison, Facts, Folder, Function, Id, Relation, Table,
    Terminator, Value, greatest,
};
use ptx_dsl_ir::Op;

/// How many dominators of a latch are searched for conditions.
const MOST_DOMINATORS: usize = 32;

/// A back edge.
struct Latch {
    block: Block,
    /// These hold whenever it is taken.
    conditions: Vec<Comparison>,
}

/// The back edges into a block, if any.
pub(super) struct Induction<'a> {
    header: Block,
    /// The only way in, if there is only one.
    preheader: Option<Block>,
    latches: Vec<Latch>,
    /// See [`Induction::is_invariant`].
    visited: &'a Table<Value, bool>,
}

/// What holds for the argument of one back edge.
struct Next {
    facts: Facts,
    /// It is at least this far below that value.
    below: Option<(u64, Value)>,
    /// It is no less than the parameter.
    rises: bool,
}

impl<'a> Induction<'a> {
    pub fn new(
        function: &Function,
        cfg: &Cfg,
        header: Block,
        visited: &'a Table<Value, bool>,
    ) -> Self {
        let latch = |block| Latch { block, conditions: conditions(function, cfg, header, block) };
        let latches: Vec<_> = cfg.latches(header).map(latch).collect();
        let predecessors = &cfg.predecessors[header];
        let preheader = (predecessors.len() == latches.len() + 1).then(|| predecessors[0]);
        Self { header, preheader, latches, visited }
    }

    /// The walk has not entered the loop yet, so what it has passed or made lies outside.
    fn is_invariant(&self, function: &Function, value: Value) -> bool {
        !function.is_computed(value) || value.index() >= self.visited.len() || self.visited[value]
    }

    /// Records what holds for the parameter at `index`, whose forward edges bring `entry`.
    pub fn learn(&self, folder: &mut Folder<'_>, index: usize, entry: Facts) {
        let parameter = folder.function.blocks[self.header].parameters[index];
        let arg = |from| folder.function.resolve(folder.function.jump_args(from)[index]);
        let first = self.preheader.map(arg);
        let changing = self.latches.iter().filter(|latch| arg(latch.block) != parameter);
        let nexts: Vec<Next> = changing
            .map(|latch| self.next(folder, latch, parameter, arg(latch.block), (first, entry)))
            .collect();
        let mut facts = nexts.iter().fold(entry, |facts, next| facts.or(next.facts));
        let rises = nexts.iter().all(|next| next.rises);
        if rises {
            facts = facts.and(Facts::between(entry.min, u64::MAX));
        }
        folder.function.learn(parameter, facts);
        let Some(first) = first.filter(|_| !nexts.is_empty()) else { return };
        if rises {
            folder.assume_below(first, 0, parameter);
        }
        if let Some((gap, limit)) = nexts[0].below
            && nexts.iter().all(|next| next.below == nexts[0].below)
            && folder.is_below(first, gap, limit)
        {
            folder.assume_below(parameter, gap, limit);
        }
    }

    /// The result may presume that the parameter is either on entry or as the result says.
    fn next(
        &self,
        folder: &Folder<'_>,
        latch: &Latch,
        parameter: Value,
        arg: Value,
        (first, entry): (Option<Value>, Facts),
    ) -> Next {
        let mut next = Next { facts: folder.facts(arg), below: None, rises: false };
        if let Some(end) = wraps_at(folder, parameter, arg)
            && self.latches.len() == 1
            && entry.max < end
        {
            return Next { facts: Facts::between(0, end - 1), ..next };
        }
        let update = folder.function.as_binary(arg).and_then(|binary| match binary {
            Binary { left, right, .. } if left == parameter => Some((binary, right)),
            Binary { kind, left, right, .. } if right == parameter && kind.commutes() => {
                Some((binary, left))
            }
            _ => None,
        });
        let Some((Binary { kind, signed, .. }, by)) = update else { return next };
        let step = folder.facts(by);
        // With another back edge, the parameter could be what that one makes of it.
        if self.latches.len() > 1 {
            return next;
        }
        if matches!(kind, Arithmetic::Add | Arithmetic::Sub) {
            next.facts = next.facts.with_zeros(entry.zeros.min(step.zeros));
        }
        if kind == Arithmetic::Add
            && let Some(limit) =
                latch.conditions.iter().find_map(|&c| room(folder, c, parameter, by))
            && self.is_invariant(folder.function, limit)
            && first.is_some_and(|first| folder.is_below(first, 1, limit))
        {
            let facts =
                next.facts.and(Facts::between(0, folder.facts(limit).max.saturating_sub(1)));
            return Next { facts, below: Some((1, limit)), rises: true };
        }
        let natural = entry.fits(folder.function.class(arg).integer(true));
        let falls = match kind {
            Arithmetic::Add => {
                return self.rising(folder, latch, [parameter, arg], entry, step, next);
            }
            Arithmetic::Sub => latch.conditions.iter().any(|&condition| {
                (natural || !condition.signed) && floor(folder, condition, parameter) >= step.max
            }),
            Arithmetic::Shr => natural || !signed,
            Arithmetic::Div => !signed && step.min > 0,
            _ => false,
        };
        if falls {
            next.facts = next.facts.and(Facts::between(0, entry.max));
            next.below = first.map(|first| (0, first));
        }
        next
    }

    /// For `arg = parameter + step`, with a condition that keeps one of the two below a limit.
    fn rising(
        &self,
        folder: &Folder<'_>,
        latch: &Latch,
        [parameter, arg]: [Value; 2],
        entry: Facts,
        step: Facts,
        mut next: Next,
    ) -> Next {
        for &Comparison { left, relation, right, signed } in &latch.conditions {
            let Relation::Below(gap) = relation else { continue };
            if signed && folder.function.class(left) != folder.function.class(arg) {
                continue;
            }
            let (left, gap) = (folder.number(left), u64::from(gap));
            let top = greatest(folder.function.class(arg).integer(signed));
            let limit = folder.facts(right).max;
            let most = if signed { limit.min(top) } else { limit }.saturating_sub(gap);
            let before = match left {
                _ if left == folder.number(arg) => most.max(entry.max),
                _ if left == parameter => most,
                _ => continue,
            };
            let after = before.checked_add(step.max).filter(|&after| after <= top);
            let (most, gap) = match after {
                // A signed test says nothing until the counter is known never to turn negative.
                _ if signed && (after.is_none() || entry.max > top) => continue,
                _ if left != parameter => (most, Some(gap)),
                Some(after) => (after, gap.checked_sub(step.max)),
                None => continue,
            };
            next.facts = next.facts.and(Facts::between(0, most));
            next.rises |= after.is_some();
            if self.is_invariant(folder.function, right) && folder.function.is_computed(right) {
                next.below = next.below.or(gap.map(|gap| (gap, right)));
            }
        }
        next
    }
}

/// The `N` of a counter that goes round: `if s + 1 == N { 0 } else { s + 1 }`, however it is put.
fn wraps_at(folder: &Folder<'_>, counter: Value, next: Value) -> Option<u64> {
    let function = &*folder.function;
    let (Op::Selp { .. }, choice) = function.operation(next)? else { return None };
    let goes_on_if = function.as_constant(choice[1]) == Some(0);
    let (more, zero) = if goes_on_if { (choice[0], choice[1]) } else { (choice[1], choice[0]) };
    let Comparison { left, relation, right, signed } =
        function.as_comparison(choice[2], goes_on_if)?;
    let limit = function.as_constant(right)?;
    let end = if left == counter { limit.checked_add(1)? } else { limit };
    (function.as_constant(zero) == Some(0)
        && function.as_offset(more) == Some((counter, 1))
        && [counter, more].contains(&left)
        && matches!(relation, Relation::Unequal | Relation::Below(1))
        && end <= greatest(function.class(counter).integer(signed)))
    .then_some(end)
}

/// The limit in a condition `step < limit - counter`, which is how to step without overflowing.
fn room(folder: &Folder<'_>, condition: Comparison, counter: Value, step: Value) -> Option<Value> {
    let Comparison { left, relation: Relation::Below(1), right, signed: false } = condition else {
        return None;
    };
    let distance = folder.function.as_binary(folder.number(right))?;
    let is_step = folder.is_below(step, 0, left);
    (is_step && distance.kind == Arithmetic::Sub && distance.right == counter)
        .then_some(distance.left)
}

/// The least that `value` can be, given the condition.
fn floor(folder: &Folder<'_>, condition: Comparison, value: Value) -> u64 {
    let Comparison { left, relation, right, signed } = condition;
    let low = folder.facts(left);
    match relation {
        Relation::Below(_) if signed && !low.fits(folder.function.class(left).integer(true)) => 0,
        Relation::Below(gap) if right == value => low.min.saturating_add(gap.into()),
        Relation::Unequal if left == value && folder.facts(right).max == 0 => 1,
        _ => 0,
    }
}

/// What the branches between a loop's header and one of its latches establish.
fn conditions(function: &Function, cfg: &Cfg, header: Block, latch: Block) -> Vec<Comparison> {
    let path = std::iter::successors(Some(latch), |&block| Some(cfg.dominator[block]));
    let mut conditions = Vec::new();
    for block in path.take_while(|&block| block != header).take(MOST_DOMINATORS) {
        if let Terminator::Branch { condition, then, otherwise } =
            function.blocks[cfg.dominator[block]].terminator
            && (block == then || block == otherwise)
        {
            let implied = function.implied(condition, block == then).into_iter();
            conditions.extend(implied.filter_map(|(p, truth)| function.as_comparison(p, truth)));
        }
    }
    conditions
}
