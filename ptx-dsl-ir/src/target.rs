//! GPU architectures and versions of PTX.

use std::fmt;
use std::str::FromStr;

/// A version of the PTX language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The 8 of 8.3.
    pub major: u8,
    /// The 3 of 8.3.
    pub minor: u8,
}

/// Each PTX version with the CUDA release (times ten) and the driver series that introduced it.
const RELEASES: &[(Version, u32, u32)] = &[
    (Version::new(6, 0), 90, 384),
    (Version::new(6, 1), 91, 387),
    (Version::new(6, 2), 92, 396),
    (Version::new(6, 3), 100, 410),
    (Version::new(6, 4), 101, 418),
    (Version::new(6, 5), 102, 440),
    (Version::new(7, 0), 110, 445),
    (Version::new(7, 1), 111, 455),
    (Version::new(7, 2), 112, 460),
    (Version::new(7, 3), 113, 465),
    (Version::new(7, 4), 114, 470),
    (Version::new(7, 5), 115, 495),
    (Version::new(7, 6), 116, 510),
    (Version::new(7, 7), 117, 515),
    (Version::new(7, 8), 118, 520),
    (Version::new(8, 0), 120, 525),
    (Version::new(8, 1), 121, 530),
    (Version::new(8, 2), 122, 535),
    (Version::new(8, 3), 123, 545),
    (Version::new(8, 4), 124, 550),
    (Version::new(8, 5), 125, 555),
    (Version::new(8, 6), 127, 565),
    (Version::new(8, 7), 128, 570),
    (Version::new(8, 8), 129, 575),
    (Version::new(9, 0), 130, 580),
    (Version::new(9, 1), 131, 590),
    (Version::new(9, 2), 132, 595),
];

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u8, minor: u8) -> Self {
        Self { major, minor }
    }

    /// The first CUDA release that accepts this version, as `(major, minor)`.
    pub fn cuda_release(self) -> Option<(u32, u32)> {
        RELEASES
            .iter()
            .find(|release| release.0 == self)
            .map(|&(_, cuda, _)| (cuda / 10, cuda % 10))
    }

    /// The first driver series, such as 525, that accepts this version.
    pub fn first_driver(self) -> Option<u32> {
        RELEASES.iter().find(|release| release.0 == self).map(|release| release.2)
    }

    /// The newest known version that a driver accepts, given the number that `cuDriverGetVersion`
    /// reports (12040 for CUDA 12.4).
    pub fn newest_for_driver(cuda_version: u32) -> Option<Self> {
        let accepted = |cuda: u32| cuda / 10 * 1000 + cuda % 10 * 10 <= cuda_version;
        RELEASES.iter().rev().find(|release| accepted(release.1)).map(|release| release.0)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The architecture that PTX is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Volta: V100.
    Sm70,
    /// Volta: Jetson Xavier.
    Sm72,
    /// Turing: T4, RTX 20.
    Sm75,
    /// Ampere: A100.
    Sm80,
    /// Ampere: A10, RTX 30.
    Sm86,
    /// Ampere: Jetson Orin.
    Sm87,
    /// Ada: L4, L40, RTX 40.
    Sm89,
    /// Hopper, limited to what later GPUs can also run.
    Sm90,
    /// All of Hopper, including wgmma. Runs on H100 and H200 only.
    Sm90a,
    /// Blackwell: B200.
    Sm100,
    /// Blackwell: RTX 50.
    Sm120,
}

/// What a launch may ask of a target. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Static and dynamic shared memory of one block, after opting in.
    pub shared_per_block: u32,
    /// The shared memory that a block gets without opting in, and may declare statically.
    pub static_shared_per_block: u32,
    /// The shared memory of one multiprocessor.
    pub shared_per_sm: u32,
    /// Threads in one block.
    pub threads_per_block: u32,
    /// Resident threads on one multiprocessor.
    pub threads_per_sm: u32,
    /// Resident blocks on one multiprocessor.
    pub blocks_per_sm: u32,
    /// The extents of a block.
    pub block: [u32; 3],
    /// The extents of a grid.
    pub grid: [u32; 3],
    /// 32-bit registers of one thread.
    pub registers_per_thread: u32,
    /// 32-bit registers of one block, and of one multiprocessor.
    pub registers_per_block: u32,
    /// All parameters of a kernel together, on any driver.
    pub parameter_bytes: u32,
    /// Blocks in a portable cluster; 1 where there are no clusters.
    pub blocks_per_cluster: u32,
}

impl Target {
    /// Every target, oldest first.
    pub const ALL: &[Self] = &[
        Self::Sm70,
        Self::Sm72,
        Self::Sm75,
        Self::Sm80,
        Self::Sm86,
        Self::Sm87,
        Self::Sm89,
        Self::Sm90,
        Self::Sm90a,
        Self::Sm100,
        Self::Sm120,
    ];

    /// The richest target that runs on a GPU of this compute capability, if it is 7.0 or later.
    pub fn for_compute_capability(major: u32, minor: u32) -> Option<Self> {
        Self::ALL.iter().rev().copied().find(|target| target.runs_on(major, minor))
    }

    /// The compute capability, as `(major, minor)`.
    pub const fn compute_capability(self) -> (u32, u32) {
        match self {
            Self::Sm70 => (7, 0),
            Self::Sm72 => (7, 2),
            Self::Sm75 => (7, 5),
            Self::Sm80 => (8, 0),
            Self::Sm86 => (8, 6),
            Self::Sm87 => (8, 7),
            Self::Sm89 => (8, 9),
            Self::Sm90 | Self::Sm90a => (9, 0),
            Self::Sm100 => (10, 0),
            Self::Sm120 => (12, 0),
        }
    }

    /// Whether PTX for this target runs on a GPU of this compute capability.
    pub fn runs_on(self, major: u32, minor: u32) -> bool {
        match self {
            Self::Sm90a => self.compute_capability() == (major, minor),
            _ => self.compute_capability() <= (major, minor),
        }
    }

    /// Whether this target has everything that `other` has.
    pub fn includes(self, other: Self) -> bool {
        match other {
            Self::Sm90a => self == other,
            _ => self.compute_capability() >= other.compute_capability(),
        }
    }

    /// The first version of PTX that can name this target.
    pub const fn lowest_version(self) -> Version {
        match self {
            Self::Sm70 => Version::new(6, 0),
            Self::Sm72 => Version::new(6, 1),
            Self::Sm75 => Version::new(6, 3),
            Self::Sm80 => Version::new(7, 0),
            Self::Sm86 => Version::new(7, 1),
            Self::Sm87 => Version::new(7, 4),
            Self::Sm89 | Self::Sm90 => Version::new(7, 8),
            Self::Sm90a => Version::new(8, 0),
            Self::Sm100 => Version::new(8, 6),
            Self::Sm120 => Version::new(8, 7),
        }
    }

    /// Whether it has `cp.async` and mbarriers.
    pub fn has_cp_async(self) -> bool {
        self.includes(Self::Sm80)
    }

    /// Whether it converts to and from 8-bit floats.
    pub fn has_fp8(self) -> bool {
        self.includes(Self::Sm89)
    }

    /// Whether it has bulk and tensor copies, transaction counts and proxy fences.
    pub fn has_tma(self) -> bool {
        self.includes(Self::Sm90)
    }

    /// Whether it has clusters of blocks.
    pub fn has_clusters(self) -> bool {
        self.includes(Self::Sm90)
    }

    /// Whether it has `wgmma` and `setmaxnreg`.
    pub fn has_wgmma(self) -> bool {
        self.includes(Self::Sm90a)
    }

    /// What a launch may ask of it.
    pub fn limits(self) -> Limits {
        let (block_kib, sm_kib, threads_per_sm, blocks_per_sm) = match self {
            Self::Sm70 | Self::Sm72 => (96, 96, 2048, 32),
            Self::Sm75 => (64, 64, 1024, 16),
            Self::Sm80 => (163, 164, 2048, 32),
            Self::Sm86 => (99, 100, 1536, 16),
            Self::Sm87 => (163, 164, 1536, 16),
            Self::Sm89 | Self::Sm120 => (99, 100, 1536, 24),
            Self::Sm90 | Self::Sm90a | Self::Sm100 => (227, 228, 2048, 32),
        };
        Limits {
            shared_per_block: block_kib * 1024,
            static_shared_per_block: 48 * 1024,
            shared_per_sm: sm_kib * 1024,
            threads_per_block: 1024,
            threads_per_sm,
            blocks_per_sm,
            block: [1024, 1024, 64],
            grid: [i32::MAX as u32, 65535, 65535],
            registers_per_thread: 255,
            registers_per_block: 65536,
            parameter_bytes: 4096,
            blocks_per_cluster: if self.has_clusters() { 8 } else { 1 },
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.compute_capability();
        write!(f, "sm_{major}{minor}{}", if *self == Self::Sm90a { "a" } else { "" })
    }
}

/// A name that is not one of [`Target::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown target `{0}`; expected one of {names}", names = target_names())]
pub struct UnknownTarget(String);

fn target_names() -> String {
    Target::ALL.iter().map(Target::to_string).collect::<Vec<_>>().join(", ")
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        let found = Self::ALL.iter().copied().find(|target| target.to_string() == name);
        found.ok_or_else(|| UnknownTarget(name.to_owned()))
    }
}
