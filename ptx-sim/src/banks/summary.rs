//! Turns the counts of a launch into its report and its warnings.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::report::Tables;
use super::tally::Count;
use super::{BankReport, Conflict, GlobalLine, SharedInstruction, SharedLine, cause, picture};
use crate::memory::Space;
use crate::schedule::Grid;
use crate::{Class, Finding, Report, Site};

/// `counts` are in program order.
pub(super) fn summarise(grid: &Grid, counts: impl Iterator<Item = Count>, report: &mut Report) {
    let (shared, global): (Vec<_>, _) =
        counts.partition(|count| count.worst.place.space == Space::Shared);
    let mut tables = Tables { instructions: instructions(grid, &shared), ..Tables::default() };
    for (array, count) in by_source_line(grid, shared) {
        let line = shared_line(grid, array, &count);
        if !grid.options.allows(Class::BankConflict) {
            report.findings.extend(warning(grid, &line, &count));
        }
        tables.shared.push(line);
    }
    for (buffer, count) in by_source_line(grid, global) {
        let (site, access, executions) = (site(grid, &count), count.kind, count.executions);
        let (sectors, fewest) = (count.cost.actual, count.cost.ideal);
        tables.global.push(GlobalLine { site, access, buffer, executions, sectors, fewest });
    }
    report.banks = BankReport(Some(Arc::new(tables)));
}

fn site(grid: &Grid, count: &Count) -> Site {
    grid.site(count.worst.cluster, count.worst.origin)
}

/// Sums the copies that inlining has made of an instruction.
fn instructions(grid: &Grid, counts: &[Count]) -> Vec<SharedInstruction> {
    let mut sums = BTreeMap::new();
    for count in counts {
        let line = grid.kernel.code[count.worst.origin.pc].line;
        let none = SharedInstruction { ptx_line: line, executions: 0, wavefronts: 0, ideal: 0 };
        let sum = sums.entry((line, count.kind)).or_insert(none);
        sum.executions += count.executions;
        sum.wavefronts += count.cost.actual;
        sum.ideal += count.cost.ideal;
    }
    sums.into_values().collect()
}

/// Sums the accesses of one kind that a line of the user's source makes to one array, and names that.
fn by_source_line(grid: &Grid, counts: Vec<Count>) -> Vec<(String, Count)> {
    let mut sums = BTreeMap::<_, Count>::new();
    for count in counts {
        let Site { source, ptx_line, .. } = site(grid, &count);
        let line =
            source.into_iter().next().map_or((None, ptx_line), |at| (Some(at.file), at.line));
        match sums.entry((line, count.kind, grid.element(count.worst.place).buffer)) {
            Entry::Occupied(mut sum) => sum.get_mut().merge(count),
            Entry::Vacant(sum) => drop(sum.insert(count)),
        }
    }
    sums.into_iter().map(|((_, _, array), count)| (array, count)).collect()
}

fn shared_line(grid: &Grid, array: String, count: &Count) -> SharedLine {
    let worst = count.conflicting_request().map(|request| {
        let (group, wavefronts) = cause::worst_group(request);
        let (cause, fix) = cause::explain(request, group, &wavefronts);
        let picture = picture::draw(request.shared.only(group), &wavefronts);
        let (wavefronts, ideal) = (count.worst.cost.actual, count.worst.cost.ideal);
        Conflict { wavefronts, ideal, cause, fix, picture }
    });
    let (site, access, executions) = (site(grid, count), count.kind, count.executions);
    let (wavefronts, ideal) = (count.cost.actual, count.cost.ideal);
    SharedLine { site, access, array, executions, wavefronts, ideal, worst }
}

fn warning(grid: &Grid, line: &SharedLine, count: &Count) -> Option<Finding> {
    let conflict = line.worst.as_ref()?;
    let deed = format!("takes part in an access of {} wavefronts", conflict.wavefronts);
    let mut finding = Finding::new(Class::BankConflict, line.headline(conflict), &conflict.fix)
        .at(grid.location(count.worst.cluster, &[count.worst.origin], &deed))
        .about(grid.element(count.worst.place))
        .note(&conflict.cause);
    if line.executions > 1 {
        let SharedLine { executions, wavefronts, ideal, .. } = line;
        finding = finding.note(format!(
            "its {executions} executions take {wavefronts} wavefronts against an ideal of {ideal}"
        ));
    }
    Some(finding)
}
