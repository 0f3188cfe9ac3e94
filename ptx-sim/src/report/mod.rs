//! What a launch tells its caller: output, errors and the places that they point to.

mod class;
mod fault;
mod finding;
mod render;
mod site;
mod source_file;

pub use class::{Class, Severity, UnknownClass};
pub(crate) use fault::{Access, Fault};
pub(crate) use finding::numbered;
pub use finding::{Element, Finding, Location};
pub use site::{Site, SourceFrame};

/// What a launch produced besides its writes to memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The text that the kernel printed with `vprintf`.
    pub output: String,
    /// Instructions executed, counting one for all the lanes of a warp that ran it together.
    pub steps: u64,
    /// What the checker found: errors first, and of those the likeliest cause of the others.
    pub findings: Vec<Finding>,
    /// What its accesses to shared and global memory cost.
    pub banks: crate::BankReport,
}

/// A launch that was refused or that ended early. Memory stays readable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Failure {
    /// What ended it.
    pub error: Error,
    /// What it had produced by then.
    pub report: Report,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, report: Report::default() }
    }
}

/// Why the simulator refused a call or ended a launch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An allocation would pass [`Options::memory_limit`](crate::Options::memory_limit), or the
    /// host has no room for it.
    #[error(
        "cannot allocate {requested} bytes: the simulator holds {in_use} and its limit is {limit}; \
         free a buffer, use a smaller one, or raise `memory_limit`"
    )]
    OutOfMemory {
        /// The size asked for.
        requested: u64,
        /// The total size of live allocations.
        in_use: u64,
        /// The most that they may add up to.
        limit: u64,
    },
    /// The host named bytes that do not lie within one live allocation.
    #[error("{bytes} bytes at {address:#x} do not lie within one live allocation")]
    InvalidRange {
        /// The first byte.
        address: u64,
        /// How many bytes.
        bytes: u64,
    },
    /// The host freed an address that is not the start of a live allocation.
    #[error("cannot free {0:#x}: no live allocation starts there")]
    InvalidFree(u64),
    /// The text does not parse, is not valid PTX, or is for another target.
    #[error("cannot load the PTX: {0}")]
    InvalidPtx(String),
    /// The name given for a kernel fits none of the text's, or several. This lists them.
    #[error("{0}")]
    KernelName(String),
    /// The grid, block, shared memory or parameters do not suit the kernel or the target.
    #[error("cannot launch: {0}")]
    InvalidLaunch(String),
    /// The checker found errors: these, which [`Report::findings`] lists too.
    #[error("{}", .0.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n\n"))]
    Findings(Vec<Finding>),
    /// A thread reached something that the simulator cannot execute faithfully.
    #[error("the simulator does not model {what}; run this kernel on a GPU\n{site}")]
    Unmodelled {
        /// An instruction, or a use of one.
        what: String,
        /// Who reached it, and where.
        site: Box<Site>,
    },
    /// What the checker remembers of a launch's accesses passed
    /// [`Options::memory_limit`](crate::Options::memory_limit).
    #[error(
        "the checker's history of accesses has passed {limit} bytes; run fewer blocks or a smaller \
         problem, or raise `memory_limit`"
    )]
    HistoryLimit {
        /// The limit.
        limit: u64,
    },
    /// The launch passed [`Options::step_limit`](crate::Options::step_limit).
    #[error(
        "no block finished in {limit} steps; if the kernel is not in an endless loop, \
         raise `step_limit`\n{site}"
    )]
    StepLimit {
        /// The limit.
        limit: u64,
        /// A thread that was still running.
        site: Box<Site>,
    },
}
