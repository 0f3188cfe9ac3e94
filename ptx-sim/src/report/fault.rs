//! The things that a thread must not do, and their wording.

use std::fmt;

/// Something that faults or is undefined on a GPU, or that the simulator does not model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An access to bytes that the kernel does not have.
    #[error("out of bounds: {access} {}", describe_bounds(access.address, nearest.as_ref()))]
    OutOfBounds {
        /// The access.
        access: Access,
        /// The valid addresses that it most likely meant, if there are any.
        nearest: Option<std::ops::Range<u64>>,
    },
    /// An address that is not a multiple of what the instruction needs.
    #[error(
        "misaligned address: {access} must be aligned to {alignment} bytes, but is at {} mod {alignment}",
        access.address % alignment
    )]
    Misaligned {
        /// The access.
        access: Access,
        /// What the instruction needs.
        alignment: u64,
    },
    /// An access to a state space that does not allow it.
    #[error("{access} is not allowed: {rule}")]
    WrongSpace {
        /// The access.
        access: Access,
        /// What is allowed.
        rule: &'static str,
    },
    /// An asynchronous copy whose size, coordinates or tensor map break a rule.
    #[error("invalid asynchronous copy: {0}")]
    InvalidCopy(String),
    /// Misuse of an mbarrier.
    #[error("the mbarrier at shared address {address:#x} {problem}")]
    Mbarrier {
        /// Its address in shared memory.
        address: u64,
        /// What is wrong, as the rest of a sentence.
        problem: String,
    },
    /// Misuse of a block barrier or of a warp's member mask.
    #[error("invalid synchronisation: {0}")]
    InvalidSync(String),
    /// An operation that is marked as having to fit a type, and does not.
    #[error("integer overflow: `{operation}` of {} does not fit in {ty}", list(operands))]
    Overflow {
        /// The operation, such as `mul`.
        operation: String,
        /// The type, as Rust spells it.
        ty: String,
        /// The operands' values.
        operands: Vec<i128>,
    },
    /// A shift that is marked as having to stay within its type, and does not.
    #[error("integer overflow: a shift of {bits} bits by {amount}")]
    ShiftOverflow {
        /// How far it shifts.
        amount: i128,
        /// The width of the type.
        bits: u32,
    },
    /// Something that the simulator cannot execute faithfully.
    #[error("the simulator does not model {0}; run this kernel on a GPU")]
    Unmodelled(String),
}

/// A read or write of a range of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// The state space, as PTX spells it: `global`, `shared`, `local` or `param`.
    pub space: &'static str,
    /// The address in that space.
    pub address: u64,
    /// How many bytes.
    pub bytes: u64,
    /// Whether it writes.
    pub is_write: bool,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { space, address, bytes, is_write } = self;
        let verb = if *is_write { "write" } else { "read" };
        write!(f, "a {verb} of {bytes} bytes at {space} address {address:#x}")
    }
}

fn describe_bounds(address: u64, nearest: Option<&std::ops::Range<u64>>) -> String {
    let Some(range) = nearest else {
        return "is near no live allocation".to_owned();
    };
    let offset = i128::from(address) - i128::from(range.start);
    format!("is at offset {offset} of the {} bytes at {:#x}", range.end - range.start, range.start)
}

fn list(operands: &[i128]) -> String {
    operands.iter().map(i128::to_string).collect::<Vec<_>>().join(" and ")
}
