//! The kinds of finding, their names and their severities.

use std::fmt;
use std::str::FromStr;

/// Whether a finding fails the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// The kernel can give wrong results, fault or hang. The launch fails.
    Error,
    /// The kernel is slower than it could be, or relies on more than PTX promises.
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Error { "error" } else { "warning" })
    }
}

macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident = $name:literal, $severity:ident $(, $fatal:ident)?;)*) => {
        /// A kind of finding. It displays as its name, and parses from it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Class {
            $($(#[$doc])* $class),*
        }

        impl Class {
            /// Every class.
            pub const ALL: &[Self] = &[$(Self::$class),*];

            /// Its name in messages and on the command line.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$class => $name),*
                }
            }

            /// The severity of its findings.
            pub const fn severity(self) -> Severity {
                match self {
                    $(Self::$class => Severity::$severity),*
                }
            }

            /// Whether a kernel cannot go on after it. Allowing such a class has no effect.
            pub const fn is_fatal(self) -> bool {
                match self {
                    $(Self::$class => !stringify!($($fatal)?).is_empty()),*
                }
            }
        }
    };
}

classes! {
    /// Two accesses to the same bytes, one of them a write, that nothing orders. Either may be
    /// made by an asynchronous operation.
    Race = "race", Error;
    /// An ordinary write, then an access through the async proxy, with no proxy fence between.
    MissingProxyFence = "missing-proxy-fence", Error;
    /// An ordinary read, then an overwrite through the async proxy, with no proxy fence between.
    UnfencedOverwrite = "unfenced-overwrite", Error;
    /// A tensor map in global memory that is used without its fences, or edited while in use.
    TensorMapOrder = "tensor-map-order", Error;
    /// `ld.global.nc` of bytes that the launch writes.
    ReadOnlyLoad = "read-only-load", Error;
    /// A read of shared or local memory that nothing has written.
    UninitialisedRead = "uninitialised-read", Error;
    /// A use of an mbarrier that is not ordered within its lifetime, or of its bytes as data.
    MbarrierLifetime = "mbarrier-lifetime", Error;
    /// An mbarrier count or operand outside its range.
    MbarrierRange = "mbarrier-range", Error, fatal;
    /// A phase whose copies do not bring the bytes that it expects.
    MbarrierBytes = "mbarrier-bytes", Error;
    /// A wait or an arrival that can meet another phase than the one that it means.
    MbarrierPhase = "mbarrier-phase", Error;
    /// Arithmetic on the opaque state that an arrival returns.
    MbarrierToken = "mbarrier-token", Error;
    /// A barrier's number or thread count that is out of range, or that its warps disagree on.
    BarrierOperand = "barrier-operand", Error, fatal;
    /// A barrier that more warps can reach at once than it counts.
    BarrierCount = "barrier-count", Error;
    /// A whole-block barrier that threads meet at different instructions.
    BarrierDivergence = "barrier-divergence", Error;
    /// A warp operation that involves a lane which does not take part.
    AbsentLane = "absent-lane", Error;
    /// A `wgmma` instruction that the four warps of a warpgroup do not all run alike.
    WarpgroupDivergence = "warpgroup-divergence", Error, fatal;
    /// A use of the accumulator or the A registers of a `wgmma` that no wait has covered.
    RegisterInFlight = "register-in-flight", Error;
    /// A `wgmma` with no `wgmma.fence` since its registers were last used.
    MissingWgmmaFence = "missing-wgmma-fence", Error;
    /// An asynchronous copy whose size, coordinates or tensor map break a rule.
    InvalidCopy = "invalid-copy", Error, fatal;
    /// A TMA store that writes past the inner edge of its tensor.
    TensorEdge = "tensor-edge", Error;
    /// A swizzled tile that does not start where its pattern does.
    SwizzleAlignment = "swizzle-alignment", Error;
    /// Asynchronous work that nothing has waited for when its block exits.
    InFlightAtExit = "in-flight-at-exit", Error;
    /// An access to the shared memory of a block that may not have started, or may have exited.
    BlockLifetime = "block-lifetime", Error;
    /// A `setmaxnreg` that goes the wrong way, or that only part of a warpgroup runs.
    RegisterBudget = "register-budget", Error, fatal;
    /// An access to bytes that the kernel does not have, or not in that way.
    OutOfBounds = "out-of-bounds", Error, fatal;
    /// An address that is not a multiple of what its instruction needs.
    Misaligned = "misaligned", Error, fatal;
    /// Integer arithmetic in a DSL kernel whose result does not fit its type.
    Overflow = "overflow", Error;
    /// Every thread that has not exited waits for something that will never happen.
    Deadlock = "deadlock", Error, fatal;
    /// A thread executed `trap`.
    Trap = "trap", Error, fatal;
    /// Unordered writes of the same value to one location.
    SameValueWrite = "same-value-write", Warning;
    /// An overwrite of what a `wgmma` reads, after only some of its four warps have waited for it.
    WarpgroupRelease = "warpgroup-release", Warning;
    /// An access to shared memory that takes more wavefronts than it needs.
    BankConflict = "bank-conflict", Warning;
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that no [`Class`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "there is no class `{0}`; the classes are {names}",
    names = Class::ALL.iter().map(|class| class.name()).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownClass(String);

impl FromStr for Class {
    type Err = UnknownClass;

    fn from_str(name: &str) -> Result<Self, UnknownClass> {
        let class = Self::ALL.iter().find(|class| class.name() == name);
        class.copied().ok_or_else(|| UnknownClass(name.to_owned()))
    }
}
