//! The history of a cluster's shared memory.

use std::sync::Arc;

use super::{Bytes, Clash, Context, Deed, LINE_BYTES, Line, Path, Touch, Values, bytes_at};
use crate::check::order::{Clock, Knowledge, Stamp, Ties, View};
use crate::lanes::Mask;
use crate::memory::Place;

#[derive(Default)]
struct SharedLine {
    line: Line,
    /// The whole-block barriers that it has caught up with.
    barriers: u64,
    written: Bytes,
    mbarriers: Bytes,
}

/// What is wrong with an access in itself.
pub(crate) struct Misuse {
    pub uninitialised: Bytes,
    pub mbarriers: Bytes,
}

/// What it takes for reads that were entered unchecked to be right.
#[derive(Default)]
pub(crate) struct Needs {
    writes: Vec<(Stamp, Ties, Mask)>,
    has_misuse: bool,
}

impl Needs {
    /// Whether they are sure to be right for a reader that knows this.
    pub fn are_met(&self, clock: &Clock) -> bool {
        let is_known = |&(stamp, ties, lanes): &_| lanes & !clock.lanes(stamp, ties) == 0;
        !self.has_misuse && self.writes.iter().all(is_known)
    }
}

pub(crate) struct SharedHistory {
    /// By rank.
    lines: Vec<Vec<SharedLine>>,
    /// What every thread knew after the last of the whole-block barriers.
    settled: Arc<Knowledge>,
    barriers: u64,
    /// The path that needs the most of those that the kernel has.
    strictest: Path,
}

impl SharedHistory {
    pub fn new(ranks: usize, strictest: Path) -> Self {
        Self {
            lines: (0..ranks).map(|_| Vec::new()).collect(),
            settled: Arc::default(),
            barriers: 0,
            strictest,
        }
    }

    #[inline]
    pub fn touch(
        &mut self,
        touch: &Touch,
        values: Option<&Values>,
        view: &View,
        report: &mut dyn FnMut(Clash),
    ) -> Misuse {
        let (line, bytes) = (Place::shared(touch.line), touch.record.bytes);
        let shared = self.current(line);
        shared.line.touch(
            touch,
            values,
            &mut Context { line, view, is_sealed: &|_| false, report },
        );
        let uninitialised = bytes & !shared.written;
        shared.written |= if touch.kind.deed == Deed::Write { bytes } else { 0 };
        Misuse { uninitialised, mbarriers: bytes & shared.mbarriers }
    }

    /// Enters a read that several warps make, and adds what each must know to `needs`.
    #[inline]
    pub fn enter_read(&mut self, touch: &Touch, needs: &mut Needs) {
        let line = Place::shared(touch.line);
        let shared = self.current(line);
        for (kind, write) in shared.line.conflicts(touch) {
            let need = (write.stamp, kind.needs(touch.kind, line));
            match needs.writes.iter_mut().rfind(|known| (known.0, known.1) == need) {
                Some(known) => known.2 |= write.lanes,
                None => needs.writes.push((need.0, need.1, write.lanes)),
            }
        }
        needs.has_misuse |= touch.record.bytes & (!shared.written | shared.mbarriers) != 0;
        shared.line.enter(touch, &|_| false);
    }

    /// A line, without what the barriers since its last use have settled.
    #[inline]
    fn current(&mut self, line: Place) -> &mut SharedLine {
        let shared = line_at(&mut self.lines, line.address);
        if shared.barriers != self.barriers {
            shared.barriers = self.barriers;
            shared.line.forget(&self.settled.clock, self.strictest, line);
        }
        shared
    }

    /// Roughly how much host memory it takes. This visits every line.
    pub fn size(&self) -> usize {
        self.lines.iter().flatten().map(|it| size_of_val(it) + it.line.heap_bytes()).sum()
    }

    /// Notes what all of a block's threads know. With other blocks about, that settles nothing.
    pub fn settle(&mut self, known_to_all: &Arc<Knowledge>) {
        if self.lines.len() == 1 {
            self.settled = Arc::clone(known_to_all);
            self.barriers += 1;
        }
    }

    /// Notes that an mbarrier begins or ends at an address. It leaves nothing to read.
    pub fn mark_mbarrier(&mut self, address: u64, is_live: bool) {
        let bytes = bytes_at(address as usize % LINE_BYTES, size_of::<u64>());
        let shared = line_at(&mut self.lines, address);
        shared.written &= !bytes;
        shared.mbarriers = shared.mbarriers & !bytes | if is_live { bytes } else { 0 };
    }
}

#[inline]
fn line_at(lines: &mut [Vec<SharedLine>], address: u64) -> &mut SharedLine {
    let place = Place::shared(address);
    let (lines, index) =
        (&mut lines[place.rank()], place.in_block(0).address as usize / LINE_BYTES);
    if lines.len() <= index {
        lines.resize_with(index + 1, SharedLine::default);
    }
    &mut lines[index]
}
