//! Source positions that are the same on every machine.

use std::fmt;

/// A position in one function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The name of the package that holds the file.
    pub package: &'static str,
    /// The path from that package's root, with forward slashes.
    pub file: std::sync::Arc<str>,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
}

/// A position and the chain of `#[device]` calls that led there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// Innermost first; the last frame is in the kernel itself. Never empty.
    pub frames: Vec<Frame>,
}

impl Location {
    /// The innermost frame in the package that defines the kernel.
    pub fn user_frame(&self) -> &Frame {
        let kernel = &self.frames[self.frames.len() - 1];
        self.frames.iter().find(|frame| frame.package == kernel.package).unwrap_or(kernel)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user_frame();
        write!(f, "{user}")?;
        let mut relation = "in";
        for frame in &self.frames {
            if std::ptr::eq(frame, user) {
                relation = "called from";
            } else if frame.package == user.package {
                write!(f, ", {relation} {frame}")?;
            } else {
                write!(f, ", {relation} {}/{frame}", frame.package)?;
            }
        }
        Ok(())
    }
}
