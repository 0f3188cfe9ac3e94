//! The error of turning a kernel into PTX.

use crate::Location;
use std::fmt;

/// Why a kernel has no PTX for the target and comptime values that it was given.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{location}: cannot build kernel `{kernel}`: {message}")]
#[non_exhaustive]
pub struct BuildError {
    /// The kernel's name.
    pub kernel: &'static str,
    /// The code at fault.
    pub location: Location,
    /// What is wrong, and what to write instead.
    pub message: String,
}

// `unwrap` and `main` print errors with `Debug`, and people read those.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
