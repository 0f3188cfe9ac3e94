//! A thread and its position in the PTX and in the source.

use std::fmt;

use super::render::printable;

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
    /// The Cargo package that holds the file, if the PTX says.
    pub package: Option<String>,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1, or 0 if unknown.
    pub column: u32,
    /// Whether it is further out than the user's frame, which it calls.
    pub is_caller: bool,
}

impl fmt::Display for SourceFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", printable(&self.file), self.line)?;
        if self.column == 0 { Ok(()) } else { write!(f, ":{}", self.column) }
    }
}

impl Site {
    /// Writes the source frames and the instruction, a line each.
    pub(super) fn write_position(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, frame) in self.source.iter().enumerate() {
            let lead = if index == 0 { "-->" } else { "via" };
            writeln!(f, "  {lead} {frame}")?;
        }
        write!(
            f,
            "  PTX line {}: {}",
            self.ptx_line,
            printable(&self.instruction.replace('\t', " "))
        )
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_position(f)?;
        let kernel = crate::program::names::kernel(&self.kernel);
        write!(f, "\n  in thread {:?} of block {:?} of `{kernel}`", self.thread, self.block)
    }
}
