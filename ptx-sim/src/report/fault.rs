//! What is wrong with one instruction in itself, and its wording.

use std::ops::Range;

use crate::memory::{Direction, Place, Space};
use crate::schedule::Grid;
use crate::stop::Origin;
use crate::{Class, Finding};

/// Something that faults or is undefined on a GPU, or that the simulator does not model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// `nearest` holds the valid addresses that it most likely meant.
    OutOfBounds {
        access: Access,
        nearest: Option<Range<u64>>,
    },
    Misaligned {
        access: Access,
        alignment: u64,
    },
    WrongSpace {
        access: Access,
        rule: &'static str,
    },
    InvalidCopy(String),
    /// A store writes these bytes of each row, which ends where they begin.
    TensorEdge {
        address: u64,
        bytes: Range<u64>,
    },
    SwizzleAlignment {
        address: u64,
        swizzle_bytes: u8,
        alignment: u64,
    },
    /// `problem` is the rest of a sentence about the mbarrier.
    Mbarrier {
        address: u64,
        problem: String,
    },
    ForeignToken {
        address: Option<u64>,
        problem: String,
    },
    Barrier(String),
    Registers(String),
    NotAMember {
        lane: usize,
        members: u32,
    },
    /// A matrix instruction that some lanes of the warp do not run.
    PartialWarp,
    /// `problem` is the rest of a sentence about a warpgroup, and `other` what another warp does.
    Warpgroup {
        problem: &'static str,
        other: Option<(Origin, &'static str)>,
    },
    /// `ty` is as Rust spells it.
    Overflow {
        operation: &'static str,
        ty: String,
        operands: Vec<i128>,
    },
    ShiftOverflow {
        amount: i128,
        bits: u32,
    },
    Trap,
    /// The text of a condition that was false.
    Assertion(String),
    /// An indirect branch or call that has nowhere to go.
    Jump(String),
    /// Not the kernel's fault, and so never a finding.
    Unmodelled(String),
}

/// A read or write of a range of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub place: Place,
    pub bytes: u64,
    pub direction: Direction,
}

const CAUSE: &str = "look at the condition that leads to this instruction";
const WRAP: &str =
    "widen the operands first, or say what is meant with a `wrapping_` or `checked_` method";

impl Fault {
    pub fn warpgroup(problem: &'static str, other: Option<(Origin, &'static str)>) -> Self {
        Self::Warpgroup { problem, other }
    }

    pub fn class(&self) -> Class {
        match self {
            Self::OutOfBounds { .. } | Self::WrongSpace { .. } | Self::Jump(_) => {
                Class::OutOfBounds
            }
            Self::Misaligned { .. } => Class::Misaligned,
            Self::InvalidCopy(_) => Class::InvalidCopy,
            Self::TensorEdge { .. } => Class::TensorEdge,
            Self::SwizzleAlignment { .. } => Class::SwizzleAlignment,
            Self::Mbarrier { .. } => Class::MbarrierRange,
            Self::ForeignToken { .. } => Class::MbarrierToken,
            Self::Registers(_) => Class::RegisterBudget,
            Self::Barrier(_) => Class::BarrierOperand,
            Self::NotAMember { .. } | Self::PartialWarp => Class::AbsentLane,
            Self::Warpgroup { .. } => Class::WarpgroupDivergence,
            Self::Overflow { .. } | Self::ShiftOverflow { .. } => Class::Overflow,
            Self::Trap | Self::Assertion(_) | Self::Unmodelled(_) => Class::Trap,
        }
    }

    pub fn finding(&self, grid: &Grid, cluster: u64, origin: Origin) -> Finding {
        let element = match *self {
            Self::OutOfBounds { access, .. }
            | Self::Misaligned { access, .. }
            | Self::WrongSpace { access, .. } => Some(grid.element(access.place)),
            Self::TensorEdge { address, .. } => Some(grid.element(Place::global(address))),
            Self::SwizzleAlignment { address, .. } => Some(grid.element(Place::shared(address))),
            Self::Mbarrier { address, .. } | Self::ForeignToken { address: Some(address), .. } => {
                Some(grid.element(Place::shared(address)))
            }
            _ => None,
        };
        let name = element.as_ref().map_or_else(String::new, |element| format!("`{element}`"));
        let (message, help) = self.words(&name);
        let location = grid.location(cluster, &[origin], "runs this");
        let finding = Finding { element, ..Finding::new(self.class(), message, help).at(location) };
        match *self {
            Self::Warpgroup { other: Some((other, deed)), .. } => {
                finding.at(grid.location(cluster, &[other], deed))
            }
            _ => finding,
        }
    }

    /// The message and the help, given the name of the element.
    fn words(&self, name: &str) -> (String, &'static str) {
        match self {
            Self::OutOfBounds { access, nearest } => (
                format!("{} {}", access.describe(name), bounds(access.place, nearest.as_ref())),
                "check the index against the length, and the size of the buffer or of dynamic shared memory",
            ),
            Self::Misaligned { access, alignment } => (
                format!(
                    "{} must be aligned to {alignment} bytes, but is at {} mod {alignment}",
                    access.describe(name),
                    access.place.address % alignment
                ),
                "align the array, and make each offset and stride a multiple of that",
            ),
            Self::WrongSpace { access, rule } => (
                format!("{} is not allowed: {rule}", access.describe(name)),
                "use an address in a state space that the instruction takes",
            ),
            Self::InvalidCopy(problem) => (
                format!("a copy is invalid: {problem}"),
                "change the size, the coordinates or the tensor map to keep that rule",
            ),
            Self::TensorEdge { bytes, .. } => (
                format!(
                    "a TMA store writes bytes {} to {} of rows that have {} bytes, from {name} on",
                    bytes.start,
                    bytes.end - 1,
                    bytes.start
                ),
                "a store clips only at multiples of 16 bytes: make the tensor's row such a multiple",
            ),
            Self::SwizzleAlignment { address, swizzle_bytes, alignment } => (
                format!(
                    "the tile at {name} (address {address:#x}) has the {swizzle_bytes}-byte swizzle, \
                     which needs alignment to {alignment} bytes, but is at {} mod {alignment}",
                    address % alignment
                ),
                "the pattern follows the absolute address, so the chunks land permuted: align the tile",
            ),
            Self::Mbarrier { problem, .. } => (
                format!("the mbarrier {name} {problem}"),
                "make the count given to `init` that of the arrivals in one phase, and keep each operand in range",
            ),
            Self::ForeignToken { address, problem } => (
                address
                    .map_or_else(|| problem.clone(), |_| format!("the mbarrier {name} {problem}")),
                "pass on a token unchanged, and use it before the next phase ends",
            ),
            Self::Barrier(problem) => (
                problem.clone(),
                "give all the threads at a barrier the same number, from 0 to 15, and the same count",
            ),
            Self::Registers(problem) => (
                problem.clone(),
                "give each whole warpgroup one `.dec` or `.inc`, counted from the registers at entry",
            ),
            Self::NotAMember { lane, members } => (
                format!("lane {lane} is not in its own member mask {members:#010x}"),
                "give the mask of exactly the lanes that run the operation",
            ),
            Self::PartialWarp => (
                "only a part of a warp runs a matrix instruction, which needs all 32 lanes"
                    .to_owned(),
                "move it out of branches that differ between lanes, and let no lane exit before it",
            ),
            Self::Warpgroup { problem, .. } => (
                format!("a warpgroup {problem}"),
                "have 128 threads, from a multiple of 128, run each `wgmma` instruction with the same descriptors",
            ),
            Self::Overflow { operation, ty, operands } => {
                let operands: Vec<_> = operands.iter().map(i128::to_string).collect();
                let operands = operands.join(" and ");
                (
                    format!("integer overflow: `{operation}` of {operands} does not fit in {ty}"),
                    WRAP,
                )
            }
            Self::ShiftOverflow { amount, bits } => {
                (format!("integer overflow: a shift of {bits} bits by {amount}"), WRAP)
            }
            Self::Jump(problem) => (problem.clone(), "check the index or the function pointer"),
            Self::Assertion(condition) => (format!("the assertion `{condition}` failed"), CAUSE),
            Self::Trap | Self::Unmodelled(_) => ("the kernel trapped".to_owned(), CAUSE),
        }
    }
}

impl Access {
    fn describe(self, name: &str) -> String {
        let verb = if self.direction == Direction::Write { "write" } else { "read" };
        format!("a {verb} of {} bytes at {name} in {} memory", self.bytes, self.place.space.name())
    }
}

fn bounds(place: Place, nearest: Option<&Range<u64>>) -> String {
    let Some(range) = nearest else {
        return "is out of bounds: it is near no live allocation".to_owned();
    };
    let offset = i128::from(place.address) - i128::from(range.start);
    let owner = if place.space == Space::Global { "allocation" } else { "kernel" };
    let size = range.end - range.start;
    format!("is out of bounds: it is at offset {offset} of the {size} bytes that the {owner} has")
}
