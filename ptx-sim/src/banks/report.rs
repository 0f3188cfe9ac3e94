//! The bank report, as data.

use std::sync::Arc;

use crate::Site;

/// What a launch's accesses to shared and global memory cost. It displays as tables, followed by
/// the cause of each conflict.
///
/// It is empty if [`Options::checks`](crate::Options::checks) was off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BankReport(pub(super) Option<Arc<Tables>>);

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Tables {
    pub instructions: Vec<SharedInstruction>,
    pub shared: Vec<SharedLine>,
    pub global: Vec<GlobalLine>,
}

impl BankReport {
    /// Each PTX instruction that touched shared memory, in the order of the text.
    pub fn instructions(&self) -> &[SharedInstruction] {
        self.0.as_ref().map_or(&[], |tables| &tables.instructions)
    }

    /// The accesses to shared memory, by source line.
    pub fn shared(&self) -> &[SharedLine] {
        self.0.as_ref().map_or(&[], |tables| &tables.shared)
    }

    /// The accesses to global memory, by source line.
    pub fn global(&self) -> &[GlobalLine] {
        self.0.as_ref().map_or(&[], |tables| &tables.global)
    }

    /// The wavefronts above the ideal, in the whole launch.
    pub fn conflicts(&self) -> u64 {
        self.shared().iter().map(SharedLine::conflicts).sum()
    }

    /// For tests.
    ///
    /// # Panics
    /// With the report, if there are conflicts or if nothing was counted because checks were off.
    #[track_caller]
    pub fn assert_no_conflicts(&self) {
        assert!(self.0.is_some() && self.conflicts() == 0, "expected no bank conflicts\n\n{self}");
    }
}

/// What an instruction does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum MemoryAccess {
    /// `ld`
    Load,
    /// `st`
    Store,
    /// `red`, or `atom` other than `atom.cas`
    Atomic,
    /// `atom.cas`
    CompareAndSwap,
    /// `cp.async.ca`
    CachedCopy,
    /// `cp.async.cg`
    UncachedCopy,
    /// `ldmatrix`
    MatrixLoad,
    /// `stmatrix`
    MatrixStore,
}

impl MemoryAccess {
    pub(super) fn is_atomic(self) -> bool {
        matches!(self, Self::Atomic | Self::CompareAndSwap)
    }
}

/// The cost of one PTX instruction in shared memory, summed over its executions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedInstruction {
    /// The line in the PTX text, counted from 1.
    pub ptx_line: u32,
    /// How often a warp ran it.
    pub executions: u64,
    /// The passes through the banks that it took.
    pub wavefronts: u64,
    /// The passes that it would take without conflicts.
    pub ideal: u64,
}

/// All accesses of one kind that a line of the user's source makes to one shared array. Where the
/// PTX has no `.loc`, its own lines count as the source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedLine {
    /// The execution with the most conflicts.
    pub site: Site,
    /// The kind.
    pub access: MemoryAccess,
    /// The name of the array.
    pub array: String,
    /// How often a warp ran one of its instructions.
    pub executions: u64,
    /// The passes through the banks that they took.
    pub wavefronts: u64,
    /// The passes that they would take without conflicts.
    pub ideal: u64,
    /// What went wrong at `site`, unless the line is ideal.
    pub worst: Option<Conflict>,
}

impl SharedLine {
    /// The wavefronts above the ideal.
    pub fn conflicts(&self) -> u64 {
        self.wavefronts - self.ideal
    }
}

/// One execution that takes more wavefronts than it needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict {
    /// What it takes.
    pub wavefronts: u64,
    /// What it would take without conflicts.
    pub ideal: u64,
    /// Why.
    pub cause: String,
    /// How to put it right.
    pub fix: String,
    /// Lines of text: the banks, then the lanes that each wavefront of the worst group serves.
    pub picture: String,
}

/// As [`SharedLine`], for a buffer in global memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GlobalLine {
    /// The execution that wastes the most sectors.
    pub site: Site,
    /// The kind.
    pub access: MemoryAccess,
    /// The name of the buffer.
    pub buffer: String,
    /// How often a warp ran one of its instructions.
    pub executions: u64,
    /// The 32-byte sectors that each execution touched, summed.
    pub sectors: u64,
    /// The fewest sectors that could hold the bytes of each execution, summed.
    pub fewest: u64,
}
