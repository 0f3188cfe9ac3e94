//! Checks in a loop that only loads and computes. Such a loop runs to its end without a branch for
//! them, which lets ptxas unroll it, and carries its first failure in registers.

use super::checks::{append_guarded, is_check};
use super::failure::{Failures, Report};
use crate::abi::{FAILURE_VALUES, MAX_LENGTH};
use crate::ssa::{
    Arithmetic, Binary, Block, Cfg, Class, Comparison, Effect, Folder, Function, LocationId,
    Relation, Scope, Terminator, Value, Values, greatest,
};
use ptx_ir::{Compare, Op, Type};
use rustc_hash::FxHashSet;
use std::mem;

/// A loop of one block.
struct Loop {
    body: Block,
    preheader: Block,
    /// Empty.
    latch: Block,
    exit: Block,
    /// The values that the body defines.
    varying: FxHashSet<Value>,
}

/// Lowers the checks of `block` if it is such a loop.
pub(super) fn lower(
    function: &mut Function,
    cfg: &Cfg,
    block: Block,
    failures: &mut Failures,
) -> bool {
    let Some(found) = Loop::find(function, cfg, block) else { return false };
    let mut folder =
        Folder { function, scope: &mut Scope::default(), block, location: LocationId(0) };
    found.lower(&mut folder, failures);
    true
}

impl Loop {
    fn find(function: &Function, cfg: &Cfg, body: Block) -> Option<Self> {
        let data = &function.blocks[body];
        let Terminator::Branch { condition, then, otherwise } = data.terminator else {
            return None;
        };
        let &[preheader, latch] = &cfg.predecessors[body][..] else { return None };
        let mut observable = (data.instructions.iter().copied())
            .filter(|&id| function.instructions[id].effect == Effect::Observable)
            .peekable();
        if (latch != then && latch != otherwise)
            || !function.blocks[latch].instructions.is_empty()
            || observable.peek().is_none()
            || !observable.all(|id| is_check(function, id))
        {
            return None;
        }
        // Lowering the preheader's own checks has moved its jump to a later block.
        let last_part = |block: &Block| match function.blocks[*block].terminator {
            Terminator::Branch { then: passed, .. } => Some(passed),
            _ => None,
        };
        let preheader = std::iter::successors(Some(preheader), last_part).last()?;
        let results = function.instructions_of(body).flat_map(|i| i.results.iter().copied());
        let varying = results.chain(data.parameters.iter().copied()).collect();
        let exit = if latch == then { otherwise } else { then };
        let found = Self { body, preheader, latch, exit, varying };
        found
            .is_counted(function, function.as_comparison(condition, latch == then)?)
            .then_some(found)
    }

    /// Whether it ends whatever it loads. A limit that no length can reach is more likely a
    /// difference that wrapped, which only a failing check would bring to an end.
    fn is_counted(&self, function: &Function, repeats: Comparison) -> bool {
        let Comparison { left: next, relation: Relation::Below(gap), right: limit, signed } =
            repeats
        else {
            return false;
        };
        let Some(Binary { kind: Arithmetic::Add, left, right, .. }) = function.as_binary(next)
        else {
            return false;
        };
        let parameters = function.blocks[self.body].parameters.iter();
        let mut updates = parameters.zip(function.jump_args(self.latch));
        let Some((&counter, _)) =
            updates.find(|&(&p, &arg)| arg == next && [left, right].contains(&p))
        else {
            return false;
        };
        let step = if counter == left { right } else { left };
        let top = greatest(function.class(next).integer(signed));
        let ((least_step, most_step), most) =
            (function.range(step), function.range(limit).1.min(top));
        !self.varying.contains(&step)
            && !self.varying.contains(&limit)
            && least_step > 0
            && most <= MAX_LENGTH
            && most.saturating_sub(gap.into()).saturating_add(most_step) <= top
    }

    fn lower(&self, folder: &mut Folder<'_>, failures: &mut Failures) {
        let instructions = mem::take(&mut folder.function.blocks[self.body].instructions);
        let mut ok = self.carry(folder.function, Class::Pred, 1, "ok");
        let mut steps = Vec::new();
        for id in instructions {
            if let Some((after, report)) = append_guarded(folder, id, ok, failures) {
                steps.push((mem::replace(&mut ok, after), report));
            }
        }
        self.pass_on(folder.function, ok);

        // Each check overwrites these until one has failed.
        let sites = steps.iter().map(|(before, report)| (*before, report.site));
        let site = match &steps[..] {
            [(_, only)] => only.site,
            _ => self.record(folder, sites.collect(), "failed_site"),
        };
        let recorded: [Option<Value>; FAILURE_VALUES] = std::array::from_fn(|slot| {
            let values = steps.iter().filter_map(|(before, r)| Some((*before, r.values[slot]?)));
            let values: Vec<_> = values.filter(|(_, value)| self.varying.contains(value)).collect();
            (!values.is_empty()).then(|| self.record(folder, values, "failed_value"))
        });

        let (test, failed) = (folder.function.add_block(), folder.function.add_block());
        if let Terminator::Branch { then, otherwise, .. } =
            &mut folder.function.blocks[self.body].terminator
        {
            *(if *then == self.exit { then } else { otherwise }) = test;
        }
        folder.function.branch(test, ok, self.exit, failed);
        folder.block = failed;
        let mut chosen: Option<Report> = None;
        for (_, mut report) in steps {
            let is_this =
                folder.op(Op::setp(Compare::Eq, Type::U32), &[site, report.site], Class::Pred);
            report.site = site;
            for (value, recorded) in report.values.iter_mut().zip(recorded) {
                if value.is_some_and(|value| self.varying.contains(&value)) {
                    *value = recorded;
                }
            }
            let or_earlier =
                chosen.map(|earlier| Report::select(folder, is_this, &report, &earlier));
            chosen = Some(or_earlier.unwrap_or(report));
        }
        failures.add(folder.function, failed, chosen.expect("it has a check"), folder.location);
    }

    /// Carries a register that takes each of the values where its predicate is true.
    fn record(&self, folder: &mut Folder<'_>, values: Vec<(Value, Value)>, name: &str) -> Value {
        let is_wide = values.iter().any(|&(_, value)| folder.function.class(value) == Class::B64);
        let class = if is_wide { Class::B64 } else { Class::B32 };
        let mut recorded = self.carry(folder.function, class, 0, name);
        for (before, value) in values {
            let value = folder.resize(value, class);
            recorded = folder.select(before, value, recorded);
        }
        self.pass_on(folder.function, recorded);
        recorded
    }

    /// Adds a parameter, whose next value must be passed on before another is added.
    fn carry(&self, function: &mut Function, class: Class, first: u64, name: &str) -> Value {
        let first = function.constant(class, first);
        self.append_arg(function, self.preheader, first);
        let parameter = function.add_block_parameter(self.body, class);
        function.name(parameter, name);
        parameter
    }

    fn pass_on(&self, function: &mut Function, next: Value) {
        self.append_arg(function, self.latch, next);
    }

    fn append_arg(&self, function: &mut Function, from: Block, arg: Value) {
        let args: Values = function.jump_args(from).iter().copied().chain([arg]).collect();
        function.jump(from, self.body, &args);
    }
}
