//! A thread and its position in the PTX and in the source.

use std::fmt;

/// A thread at an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The name of the `.entry`.
    pub kernel: String,
    /// The block's index in the grid.
    pub block: [u32; 3],
    /// The thread's index in the block.
    pub thread: [u32; 3],
    /// The line in the PTX text, counted from 1.
    pub ptx_line: u32,
    /// The text of that line.
    pub instruction: String,
    /// What `.loc` says, if anything: the user's frame, then the others from the innermost out.
    pub source: Vec<SourceFrame>,
}

/// A position in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFrame {
    /// The name that `.file` gives.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1, or 0 if unknown.
    pub column: u32,
}

impl Site {
    /// Writes the source frames and the instruction, a line each.
    pub(super) fn write_position(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, SourceFrame { file, line, column }) in self.source.iter().enumerate() {
            let lead = if index == 0 { "-->" } else { "via" };
            writeln!(f, "  {lead} {file}:{line}:{column}")?;
        }
        write!(f, "  PTX line {}: {}", self.ptx_line, self.instruction)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_position(f)?;
        write!(f, "\n  in thread {:?} of block {:?} of `{}`", self.thread, self.block, self.kernel)
    }
}
