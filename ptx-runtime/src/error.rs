//! Everything that can go wrong, on either device.

use crate::{Class, Finding};
use ptx_dsl::{BuildError, Location};
use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const CONTEXT_LOST: &str =
    "the context is lost: every later call on this device fails, so restart the process";

pub(crate) const SEVERAL_STREAMS: &str =
    "the kernel ran on several streams, and may have failed on any of them";

/// Why a call failed. `Debug` prints the same message as `Display`.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The machine has no NVIDIA driver, or no GPU.
    #[error("{0}; `Device::simulator` runs kernels without one")]
    NoGpu(String),
    /// The kernel could not be turned into PTX.
    #[error(transparent)]
    Build(#[from] BuildError),
    /// The device cannot run the kernel.
    #[error("cannot load kernel `{kernel}`: {reason}")]
    #[non_exhaustive]
    Load {
        /// The kernel's name.
        kernel: String,
        /// What stands in the way, with the JIT's log if it was the driver that refused.
        reason: String,
    },
    /// The call was refused before it reached the device, and had no effect.
    #[error("{0}")]
    Invalid(String),
    /// The device has no room for a buffer.
    #[error("the device has no room for {bytes} more bytes; drop buffers that are not needed")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size that was asked for.
        bytes: usize,
    },
    /// A kernel failed a bounds check, an assertion or another of its own checks.
    #[error(transparent)]
    Check(Box<CheckFailure>),
    /// The simulator's checker found errors. The device stays usable unless the class of one
    /// [is fatal](crate::Class::is_fatal).
    #[error(fmt = write_findings)]
    Findings(Vec<Finding>),
    /// A kernel did something illegal on a GPU, or the simulator could not run it to its end.
    #[error("{0}\n{CONTEXT_LOST}")]
    Fault(String),
    /// The driver refused a call.
    #[error("{call} failed: {description} (CUDA error {code})")]
    #[non_exhaustive]
    Driver {
        /// The driver function.
        call: &'static str,
        /// Its `CUresult`.
        code: u32,
        /// The driver's words for that code.
        description: String,
    },
}

impl Error {
    /// The failed check, if that is what this is.
    pub fn check_failure(&self) -> Option<&CheckFailure> {
        match self {
            Self::Check(failure) => Some(failure),
            _ => None,
        }
    }

    /// The errors that the simulator's checker found, also beside a failed check. Empty on a GPU.
    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Findings(findings) => findings,
            Self::Check(failure) => &failure.findings,
            _ => &[],
        }
    }

    /// Whether the device is unusable from now on.
    pub fn is_context_lost(&self) -> bool {
        match self {
            Self::Fault(_) => true,
            Self::Check(failure) => failure.context_lost,
            _ => any_is_fatal(self.findings()),
        }
    }

    /// Makes the error that lost the context tell of all the findings that no call has returned,
    /// since none will.
    pub(crate) fn with_findings(self, mut findings: Vec<Finding>) -> Self {
        match self {
            error if findings.is_empty() => error,
            Self::Findings(_) => Self::Findings(findings),
            Self::Check(failure) => {
                // The trap is how the check ended the kernel.
                findings.retain(|finding| finding.class != Class::Trap);
                Self::Check(Box::new(CheckFailure { findings, ..*failure }))
            }
            Self::Fault(reason) => Self::Fault(format!("{}\n\n{reason}", listed(&findings))),
            error => error,
        }
    }

    pub(crate) fn no_host_memory(bytes: usize) -> Self {
        Self::Invalid(format!("the host has no room for {bytes} bytes"))
    }

    /// Says what a refusal is about.
    #[cold]
    pub(crate) fn about(self, subject: fmt::Arguments<'_>) -> Self {
        match self {
            Self::Invalid(reason) => Self::Invalid(format!("{subject}: {reason}")),
            error => error,
        }
    }
}

pub(crate) fn any_is_fatal(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.class.is_fatal())
}

fn write_findings(findings: &[Finding], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(&listed(findings))?;
    if any_is_fatal(findings) { write!(f, "\n{CONTEXT_LOST}") } else { Ok(()) }
}

fn listed(findings: &[Finding]) -> String {
    findings.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n\n")
}

// `unwrap` and `main` print errors with `Debug`, and people read those.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What the first thread to fail a check reported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckFailure {
    /// The kernel's name.
    pub kernel: String,
    /// Where the check is in the source.
    pub location: Location,
    /// The block's index in the grid, as x, y, z.
    pub block: [u32; 3],
    /// The thread's index in the block, as x, y, z.
    pub thread: [u32; 3],
    /// What went wrong, with the values involved.
    pub message: String,
    /// Whether the kernel trapped or faulted, which makes the device unusable.
    pub context_lost: bool,
    /// Whether this loaded kernel had been launched on several streams since they were last
    /// synchronised. Which launch failed is then unknown, and each of those streams reports it.
    pub several_streams: bool,
    /// The errors that the simulator's checker found as well, which may have caused the failure.
    pub findings: Vec<Finding>,
}

impl fmt::Display for CheckFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, location, block, thread, message, .. } = self;
        write!(f, "{location}: {message} (kernel `{kernel}`, block {block:?}, thread {thread:?})")?;
        if self.several_streams {
            write!(f, "\n{SEVERAL_STREAMS}")?;
        }
        if self.context_lost {
            let end = if any_is_fatal(&self.findings) { "faulted" } else { "trapped" };
            write!(f, "\nthe kernel {end}, and {CONTEXT_LOST}")?;
        }
        if !self.findings.is_empty() {
            let findings = listed(&self.findings);
            write!(f, "\nthe simulator also found what may be the cause:\n\n{findings}")?;
        }
        Ok(())
    }
}

impl std::error::Error for CheckFailure {}

/// Out of line, so that checks on the way to a launch cost only their comparison.
#[cold]
#[inline(never)]
pub(crate) fn invalid(message: fmt::Arguments<'_>) -> Error {
    Error::Invalid(message.to_string())
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::invalid(format_args!($($message)+)));
        }
    };
}
pub(crate) use require;
