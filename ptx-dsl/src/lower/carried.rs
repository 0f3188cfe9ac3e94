//! Checks in a loop that only loads and computes. Such a loop runs to its end without a branch for
//! them, which lets ptxas unroll it, and carries its first failure in registers.

use super::checks::{Guard, is_check};
use super::failure::{Failures, Report};
use crate::abi::MAX_LENGTH;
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
        let reports: Vec<_> =
            instructions.iter().map(|&id| failures.report_of(folder.function, id)).collect();
        let mut guard = Guard::new(self.carry(folder.function, Class::Pred, 1, "ok"));
        let mut record = self.carry_record(folder.function, &reports);
        for (id, report) in instructions.into_iter().zip(&reports) {
            // Each check overwrites the record until one has failed.
            if let Some(report) = report {
                self.overwrite(folder, &mut record, guard.ok, report);
            }
            guard.append(folder, id);
        }
        let site = Some(record.site).filter(|&site| folder.function.is_computed(site));
        for next in [Some(guard.ok), site].into_iter().chain(record.values).flatten() {
            self.append_arg(folder.function, self.latch, next);
        }

        let (test, failed) = (folder.function.add_block(), folder.function.add_block());
        if let Terminator::Branch { then, otherwise, .. } =
            &mut folder.function.blocks[self.body].terminator
        {
            *(if *then == self.exit { then } else { otherwise }) = test;
        }
        folder.function.branch(test, guard.ok, self.exit, failed);
        folder.block = failed;
        let report = self.complete(folder, &record, reports.into_iter().flatten());
        failures.add(folder.function, failed, report, folder.location);
    }

    /// Adds parameters for the parts of a report that are not known before the loop.
    fn carry_record(&self, function: &mut Function, reports: &[Option<Report>]) -> Report {
        let reports: Vec<&Report> = reports.iter().flatten().collect();
        let site = match reports[..] {
            [only] => only.site,
            _ => self.carry(function, Class::B32, 0, "failed_site"),
        };
        let values = std::array::from_fn(|slot| {
            let values = reports.iter().filter_map(|report| self.if_varying(report.values[slot]));
            let widest =
                values.map(|value| function.class(value)).max_by_key(|class| class.ty().bits())?;
            Some(self.carry(function, widest, 0, "failed_value"))
        });
        Report { site, values }
    }

    fn overwrite(&self, folder: &mut Folder<'_>, record: &mut Report, ok: Value, report: &Report) {
        record.site = folder.select(ok, report.site, record.site);
        for (recorded, value) in record.values.iter_mut().zip(report.values) {
            if let (Some(recorded), Some(value)) = (recorded, self.if_varying(value)) {
                let value = folder.resize(value, folder.function.class(*recorded));
                *recorded = folder.select(ok, value, *recorded);
            }
        }
    }

    /// The report of the check that `record` names, with the values that were not carried.
    fn complete(
        &self,
        folder: &mut Folder<'_>,
        record: &Report,
        reports: impl Iterator<Item = Report>,
    ) -> Report {
        let mut chosen = None;
        for report in reports {
            let is_this = folder.op(
                Op::setp(Compare::Eq, Type::U32),
                &[record.site, report.site],
                Class::Pred,
            );
            let values = std::array::from_fn(|slot| {
                self.if_varying(report.values[slot])
                    .map_or(report.values[slot], |_| record.values[slot])
            });
            let this = Report { site: record.site, values };
            let or_earlier = chosen.map(|earlier| Report::select(folder, is_this, &this, &earlier));
            chosen = or_earlier.or(Some(this));
        }
        chosen.expect("the loop has a check")
    }

    fn if_varying(&self, value: Option<Value>) -> Option<Value> {
        value.filter(|value| self.varying.contains(value))
    }

    /// Adds a parameter and its first value.
    fn carry(&self, function: &mut Function, class: Class, first: u64, name: &str) -> Value {
        let first = function.constant(class, first);
        self.append_arg(function, self.preheader, first);
        let parameter = function.add_block_parameter(self.body, class);
        function.name(parameter, name);
        parameter
    }

    fn append_arg(&self, function: &mut Function, from: Block, arg: Value) {
        let args: Values = function.jump_args(from).iter().copied().chain([arg]).collect();
        function.jump(from, self.body, &args);
    }
}
