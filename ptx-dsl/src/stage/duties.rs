//! Rules about the paths through a kernel, which are tested when all of it has been staged.

use super::builder::Builder;
use crate::Role;
use crate::ssa::{Block, Function, LocationId, Table, Terminator};

/// A point in the code: the start of a block that was begun for the purpose.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub block: Block,
    pub location: LocationId,
}

/// Something that a thread must do before it ends, once it has passed certain points.
struct Duty {
    complaint: &'static str,
    incurred: Vec<Mark>,
    met: Vec<Block>,
}

/// A point that no thread may pass twice, nor after another with the same complaint and subject.
struct Once {
    mark: Mark,
    complaint: &'static str,
    subject: usize,
    /// The threads that get here.
    role: Role,
}

/// An entry of [`Duties::all`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DutyId(usize);

#[derive(Default)]
pub(crate) struct Duties {
    all: Vec<Duty>,
    once: Vec<Once>,
}

/// The blocks that a thread can reach from `start` without entering one of `stops`.
pub(crate) struct Stretch {
    pub blocks: Table<Block, bool>,
    pub reaches_exit: bool,
    pub returns_to_start: bool,
}

impl Stretch {
    pub fn new(function: &Function, start: Block, stops: &[Block]) -> Self {
        let blocks = Table::filled(function.blocks.len(), false);
        let mut stretch = Self { blocks, reaches_exit: false, returns_to_start: false };
        let mut work = vec![start];
        while let Some(block) = work.pop() {
            if stops.contains(&block) || std::mem::replace(&mut stretch.blocks[block], true) {
                continue;
            }
            let terminator = &function.blocks[block].terminator;
            stretch.reaches_exit |= matches!(terminator, Terminator::Exit);
            stretch.returns_to_start |= terminator.successors().contains(&start);
            work.extend(terminator.successors());
        }
        stretch
    }
}

impl Builder {
    /// Marks the point that staging has reached.
    pub fn mark(&mut self) -> Mark {
        let block = self.function.add_block();
        self.function.jump(self.block, block, &[]);
        self.block = block;
        Mark { block, location: self.location() }
    }

    pub fn new_duty(&mut self, complaint: &'static str) -> DutyId {
        self.duties.all.push(Duty { complaint, incurred: Vec::new(), met: Vec::new() });
        DutyId(self.duties.all.len() - 1)
    }

    pub fn incur(&mut self, duty: DutyId) {
        let mark = self.mark();
        self.duties.all[duty.0].incurred.push(mark);
    }

    pub fn meet(&mut self, duty: DutyId) {
        let mark = self.mark();
        self.duties.all[duty.0].met.push(mark.block);
    }

    /// Refuses the build if a thread of `role` can do this twice for one subject.
    pub fn only_once(&mut self, complaint: &'static str, subject: usize, role: Role) {
        let mark = self.mark();
        self.duties.once.push(Once { mark, complaint, subject, role });
    }

    pub fn verify_duties(&self) {
        for (index, first) in self.duties.once.iter().enumerate() {
            let later = Stretch::new(&self.function, first.mark.block, &[]);
            let repeats = |other: &&Once| {
                (other.complaint, other.subject) == (first.complaint, first.subject)
                    && other.role.overlaps(first.role)
                    && later.blocks[other.mark.block]
            };
            let second = self.duties.once[index + 1..].iter().find(repeats);
            if let Some(second) = second.or(later.returns_to_start.then_some(first)) {
                self.refuse_at(second.mark.location, second.complaint);
            }
        }
        for Duty { complaint, incurred, met } in &self.duties.all {
            for mark in incurred {
                if Stretch::new(&self.function, mark.block, met).reaches_exit {
                    self.refuse_at(mark.location, complaint);
                }
            }
        }
    }
}
