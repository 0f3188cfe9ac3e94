//! Collects findings, and reduces them to one for each cause.

use rustc_hash::FxHashSet;

use super::history::Clash;
use crate::program::Action;
use crate::schedule::Grid;
use crate::{Class, Finding};

/// A class and the instructions involved, ascending. A single one is given twice.
type Key = (Class, [usize; 2]);

#[derive(Default)]
pub(crate) struct Findings {
    seen: FxHashSet<Key>,
    list: Vec<(Key, Finding)>,
}

impl Findings {
    /// Words a finding only the first time that these instructions give it.
    pub fn add(&mut self, class: Class, [a, b]: [usize; 2], word: impl FnOnce() -> Finding) {
        let key = (class, [a.min(b), a.max(b)]);
        if self.seen.insert(key) {
            self.list.push((key, word()));
        }
    }

    pub(super) fn add_clash(&mut self, grid: &Grid, clash: &Clash) {
        if !clash.is_guess(grid) {
            self.add(clash.class(grid), clash.culprits(), || clash.finding(grid));
        }
    }

    pub fn absorb(&mut self, other: &mut Self) {
        for ((class, pcs), finding) in other.list.drain(..) {
            self.add(class, pcs, || finding);
        }
    }

    /// The findings that are not allowed, causes before their effects. `last` stopped the kernel.
    pub fn finish(mut self, grid: &Grid, mut last: Option<Finding>) -> Vec<Finding> {
        // A read that is too early would have been a race had the write come first.
        let races = self.list.iter().filter(|((class, _), _)| *class == Class::Race);
        let racing: FxHashSet<usize> = races.flat_map(|((_, pcs), _)| *pcs).collect();
        let pairs = self.list.iter().filter(|((class, [a, b]), _)| *class == Class::Race && a != b);
        let paired: FxHashSet<usize> = pairs.flat_map(|((_, pcs), _)| *pcs).collect();
        let is_copy = |pc: usize| matches!(grid.kernel.code[pc].action, Action::Op(op) if op.form().effects.asynchronous);
        self.list.retain(|&((class, pcs), _)| {
            // A refill that is too early for the readers is too early for the last fill as well.
            let is_refill = class == Class::Race
                && pcs[0] == pcs[1]
                && paired.contains(&pcs[0])
                && is_copy(pcs[0]);
            let is_race = match class {
                Class::UninitialisedRead => racing.contains(&pcs[0]),
                Class::WarpgroupRelease => pcs.iter().all(|pc| racing.contains(pc)),
                _ => false,
            };
            !is_race && !is_refill && !grid.options.allows(class)
        });
        self.list.sort_by_key(|((class, _), _)| (class.severity(), !is_protocol(*class)));

        let mut findings = one_per_cause(self.list, grid);
        if let Some(cause) = findings.first_mut().filter(|first| is_protocol(first.class))
            && let Some(deadlock) = last.take_if(|last| last.class == Class::Deadlock)
        {
            let waiter = &deadlock.locations[0].label;
            cause.notes.push(format!("this run then ended in a deadlock ({waiter})"));
        }
        findings.extend(last);
        findings.sort_by_key(Finding::severity);
        findings
    }
}

/// Whether it breaks the synchronisation that other instructions rely on.
fn is_protocol(class: Class) -> bool {
    use Class::*;
    matches!(
        class,
        MbarrierLifetime
            | MbarrierBytes
            | MbarrierPhase
            | MbarrierToken
            | BarrierCount
            | BarrierDivergence
    )
}

/// Findings of one class have one cause if they are at the same source lines, or if they concern one
/// buffer and no synchronising instruction separates their places in the code.
fn one_per_cause(list: Vec<(Key, Finding)>, grid: &Grid) -> Vec<Finding> {
    if list.is_empty() {
        return Vec::new();
    }
    let synchronises =
        |action: &Action| matches!(action, Action::Op(op) if op.form().effects.synchronises);
    let code = grid.kernel.code.iter().enumerate();
    let borders: Vec<usize> = code
        .filter(|(_, instruction)| synchronises(&instruction.action))
        .map(|(pc, _)| pc)
        .collect();

    let (mut by_lines, mut by_stretch) = (FxHashSet::default(), FxHashSet::default());
    let is_new = |((class, pcs), finding): &(Key, Finding)| {
        let line = |location: &crate::Location| match location.site.source.first() {
            Some(frame) => (frame.file.clone(), frame.line),
            None => (String::new(), location.site.ptx_line),
        };
        let mut lines: Vec<_> = finding.locations.iter().map(line).collect();
        lines.sort();
        lines.dedup();
        let buffer = finding.element.as_ref().map(|element| element.buffer.clone());
        let stretches = pcs.map(|pc| borders.partition_point(|&border| border < pc));
        let has_new_stretch =
            buffer.is_none() || by_stretch.insert((*class, buffer.clone(), stretches));
        by_lines.insert((*class, buffer, lines)) && has_new_stretch
    };
    list.into_iter().filter(is_new).map(|(_, finding)| finding).collect()
}
