//! The bank report, as data.

/// What a launch's accesses to shared memory cost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BankReport(pub(super) Box<[SharedInstruction]>);

impl BankReport {
    /// Each instruction that touched shared memory.
    pub fn instructions(&self) -> &[SharedInstruction] {
        &self.0
    }
}

/// The cost of one PTX instruction, summed over its executions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SharedInstruction {
    /// The line in the PTX text, counted from 1.
    pub line: u32,
    /// How often a warp ran it.
    pub executions: u64,
    /// The passes through shared memory that it took.
    pub wavefronts: u64,
    /// The passes that it would take without conflicts.
    pub ideal: u64,
}
