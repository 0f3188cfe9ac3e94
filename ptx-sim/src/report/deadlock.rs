//! Who waits for what when nothing can run.

use std::fmt;

use super::Site;

/// How many groups of waiting threads a message shows.
const SHOWN: usize = 8;

/// The threads that wait for ever.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deadlock {
    /// In order of block and thread.
    pub waiters: Vec<Waiter>,
    /// Blocks that cannot start, because those that wait fill the GPU.
    pub blocks_not_started: u64,
}

/// Threads of one block that wait at one instruction for one thing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiter {
    /// The instruction, and the first of the threads.
    pub site: Site,
    /// The threads' linear indices in the block, ascending.
    pub threads: Vec<u32>,
    /// What they wait for.
    pub awaited: Awaited,
}

/// What a thread can wait for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Awaited {
    /// The end of an mbarrier's current phase.
    Mbarrier(MbarrierState),
    /// More threads at a block barrier.
    Barrier {
        /// The barrier's number.
        id: u32,
        /// Threads that it has counted.
        arrived: u32,
        /// Threads that it needs.
        expected: u32,
    },
    /// Other lanes of the warp, at the same operation.
    Lanes {
        /// A bit for each lane that has not come.
        missing: u32,
    },
    /// A change of a value that a loop polls.
    Change {
        /// The state space, as PTX spells it.
        space: &'static str,
        /// The address in that space.
        address: u64,
        /// The value that stays there.
        value: u64,
    },
}

/// How far an mbarrier's current phase has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MbarrierState {
    /// Its address in shared memory.
    pub address: u64,
    /// How many phases it has completed.
    pub phase: u64,
    /// Arrivals that each phase needs.
    pub expected_arrivals: u32,
    /// Arrivals that this phase still needs.
    pub missing_arrivals: u32,
    /// Bytes that `expect_tx` announced in this phase.
    pub expected_bytes: u64,
    /// Bytes that copies delivered in this phase.
    pub delivered_bytes: u64,
}

impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "deadlock")?;
        if let Some(first) = self.waiters.first() {
            write!(f, " in `{}`", first.site.kernel)?;
        }
        write!(f, ": every thread that has not exited is waiting")?;
        for Waiter { site, threads, awaited } in self.waiters.iter().take(SHOWN) {
            let (noun, verb) =
                if threads.len() == 1 { ("thread", "waits") } else { ("threads", "wait") };
            let (threads, block) = (ranges(threads), site.block);
            writeln!(f, "\n{noun} {threads} of block {block:?} {verb} for {awaited}")?;
            site.write_position(f)?;
        }
        if self.waiters.len() > SHOWN {
            write!(f, "\nand {} more groups of threads", self.waiters.len() - SHOWN)?;
        }
        if self.blocks_not_started > 0 {
            let count = self.blocks_not_started;
            write!(f, "\n{count} blocks cannot start, because those that wait fill the GPU")?;
        }
        Ok(())
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mbarrier(state) => state.fmt(f),
            Self::Barrier { id, arrived, expected } => {
                write!(f, "barrier {id}, which has {arrived} of {expected} threads")
            }
            Self::Lanes { missing } => {
                let lanes: Vec<u32> = (0..32).filter(|lane| missing >> lane & 1 == 1).collect();
                write!(f, "lanes {} of the warp to reach the same operation", ranges(&lanes))
            }
            Self::Change { space, address, value } => {
                write!(f, "{space} address {address:#x} to change from {value}")
            }
        }
    }
}

impl fmt::Display for MbarrierState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, phase, expected_arrivals, missing_arrivals, .. } = self;
        let (expected, delivered) = (self.expected_bytes, self.delivered_bytes);
        write!(
            f,
            "phase {phase} of the mbarrier at shared address {address:#x}, \
             which lacks {missing_arrivals} of {expected_arrivals} arrivals and has "
        )?;
        match expected.checked_sub(delivered) {
            Some(outstanding) => write!(f, "{outstanding} bytes outstanding")?,
            None => write!(f, "{} bytes too many", delivered - expected)?,
        }
        write!(f, " ({expected} expected, {delivered} delivered)")
    }
}

/// Writes ascending numbers as `0-31, 64`.
fn ranges(numbers: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(", ")
}
