//! The history of global memory, which all the clusters of a launch share.
//!
//! A cluster logs its accesses while it runs beside others, and the log is checked when it commits.
//! The verdict is the same as at the time, since each entry has what its threads knew then.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, Kind, LINE_BYTES, Line, Record, Touch, Values};
use crate::check::order::View;
use crate::check::{Findings, Prerequisite};
use crate::memory::Place;
use crate::schedule::Grid;

const PAGE_LINES: usize = 8;

/// One cluster's accesses since its last commit.
#[derive(Default)]
pub(crate) struct Log {
    /// Each with the index of its view, and whether it takes the next of the values.
    touches: Vec<(Touch, usize, bool)>,
    views: Vec<View>,
    values: Vec<Values>,
}

impl Log {
    #[inline]
    pub fn push(&mut self, touch: &Touch, values: Option<&Values>, view: &View) {
        if self.views.last() != Some(view) {
            self.views.push(view.clone());
        }
        self.touches.push((*touch, self.views.len() - 1, values.is_some()));
        self.values.extend(values);
    }

    /// Roughly how much host memory it takes.
    pub fn size(&self) -> usize {
        size_of_val(&self.touches[..]) + size_of_val(&self.values[..])
    }
}

#[derive(Default)]
pub(crate) struct GlobalHistory {
    pages: FxHashMap<u64, Box<[Line; PAGE_LINES]>>,
    /// What their lines point at.
    heap_bytes: usize,
    /// See [`Context::is_sealed`].
    sealed: FxHashSet<u64>,
}

impl GlobalHistory {
    /// Checks a log, and empties it.
    pub(in crate::check) fn replay(
        &mut self,
        log: &mut Log,
        grid: &Grid,
        overlapped: &[Prerequisite],
        findings: &mut Findings,
    ) {
        let is_sealed = &|cluster: u64| self.sealed.contains(&cluster);
        let mut values = log.values.iter();
        for (touch, view, has_values) in &log.touches {
            let number = touch.line / LINE_BYTES as u64;
            let page = self.pages.entry(number / PAGE_LINES as u64).or_default();
            let view = &log.views[*view];
            overlapped.iter().for_each(|launch| launch.check(touch, view, grid, findings));
            let report = &mut |clash| findings.add_clash(grid, &clash);
            let mut context = Context { line: Place::global(touch.line), view, is_sealed, report };
            let values = has_values.then(|| values.next()).flatten();
            let line = &mut page[number as usize % PAGE_LINES];
            self.heap_bytes -= line.heap_bytes();
            line.touch(touch, values, &mut context);
            self.heap_bytes += line.heap_bytes();
        }
        log.touches.clear();
        log.views.clear();
        log.values.clear();
    }

    /// As [`Line::conflicts`].
    pub(in crate::check) fn conflicts(
        &self,
        touch: &Touch,
    ) -> impl Iterator<Item = (Kind, &Record)> {
        let number = touch.line / LINE_BYTES as u64;
        let page = self.pages.get(&(number / PAGE_LINES as u64));
        page.into_iter().flat_map(move |page| page[number as usize % PAGE_LINES].conflicts(touch))
    }

    pub fn seal(&mut self, cluster: u64) {
        self.sealed.insert(cluster);
    }

    /// Roughly how much host memory it takes.
    pub fn size(&self) -> usize {
        let pages = self.pages.len() * size_of::<[Line; PAGE_LINES]>();
        pages + self.heap_bytes + self.sealed.capacity() * size_of::<u64>()
    }
}
