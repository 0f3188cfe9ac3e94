//! The read-only registers that describe a thread's place and time.

use crate::form::{BASELINE, CLUSTERS, ptx};
use crate::{Requirement, Target, Type};
use std::fmt;

const RESERVED_SHARED: Requirement = ptx(7, 6).on(Target::Sm80, "declare shared memory");

/// One dimension of a block or a grid. `as usize` gives 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Axis {
    /// The dimension that varies fastest.
    X,
    /// The second dimension.
    Y,
    /// The third dimension.
    Z,
}

impl Axis {
    /// The three axes in order.
    pub const ALL: [Self; 3] = [Self::X, Self::Y, Self::Z];

    const fn name(self) -> &'static str {
        ["x", "y", "z"][self as usize]
    }
}

macro_rules! specials {
    (
        $($vector:ident($vector_name:literal, $vector_needs:expr),)* ;
        $($scalar:ident($name:literal, $ty:ident, $needs:expr),)*
    ) => {
        /// A special register, read with `mov` or `cvt`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Special {
            $(#[doc = concat!("`", $vector_name, "`")] $vector(Axis),)*
            $(#[doc = concat!("`", $name, "`")] $scalar,)*
        }

        impl Special {
            /// The type of its value.
            pub const fn ty(self) -> Type {
                match self {
                    $(Self::$vector(_) => Type::U32,)*
                    $(Self::$scalar => Type::$ty,)*
                }
            }

            /// Where it is available.
            pub const fn requirement(self) -> Requirement {
                match self {
                    $(Self::$vector(_) => $vector_needs,)*
                    $(Self::$scalar => $needs,)*
                }
            }

            /// The register with this name, such as `%tid.x`.
            pub fn from_name(name: &str) -> Option<Self> {
                let axis = |word| Axis::ALL.into_iter().find(|axis| axis.name() == word);
                match name.split_once('.') {
                    $(Some(($vector_name, word)) => axis(word).map(Self::$vector),)*
                    $(None if name == $name => Some(Self::$scalar),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Special {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$vector(axis) => write!(f, "{}.{}", $vector_name, axis.name()),)*
                    $(Self::$scalar => f.write_str($name),)*
                }
            }
        }
    };
}

specials! {
    Tid("%tid", BASELINE),
    Ntid("%ntid", BASELINE),
    Ctaid("%ctaid", BASELINE),
    Nctaid("%nctaid", BASELINE),
    ClusterId("%clusterid", CLUSTERS),
    NclusterId("%nclusterid", CLUSTERS),
    ClusterCtaid("%cluster_ctaid", CLUSTERS),
    ClusterNctaid("%cluster_nctaid", CLUSTERS),
    ;
    ClusterCtaRank("%cluster_ctarank", U32, CLUSTERS),
    ClusterNctaRank("%cluster_nctarank", U32, CLUSTERS),
    IsExplicitCluster("%is_explicit_cluster", Pred, CLUSTERS),
    LaneId("%laneid", U32, BASELINE),
    WarpId("%warpid", U32, BASELINE),
    NwarpId("%nwarpid", U32, BASELINE),
    SmId("%smid", U32, BASELINE),
    NsmId("%nsmid", U32, BASELINE),
    GridId("%gridid", U64, BASELINE),
    LanemaskEq("%lanemask_eq", U32, BASELINE),
    LanemaskLe("%lanemask_le", U32, BASELINE),
    LanemaskLt("%lanemask_lt", U32, BASELINE),
    LanemaskGe("%lanemask_ge", U32, BASELINE),
    LanemaskGt("%lanemask_gt", U32, BASELINE),
    Clock("%clock", U32, BASELINE),
    Clock64("%clock64", U64, BASELINE),
    GlobalTimer("%globaltimer", U64, BASELINE),
    GlobalTimerLo("%globaltimer_lo", U32, BASELINE),
    GlobalTimerHi("%globaltimer_hi", U32, BASELINE),
    DynamicSmemSize("%dynamic_smem_size", U32, BASELINE),
    TotalSmemSize("%total_smem_size", U32, BASELINE),
    Envreg1("%envreg1", B32, BASELINE),
    Envreg2("%envreg2", B32, BASELINE),
    ReservedSmemOffset1("%reserved_smem_offset_1", B32, RESERVED_SHARED),
}

impl Special {
    /// Whether two reads by one thread can differ, so that a read is neither merged nor moved.
    pub const fn is_volatile(self) -> bool {
        use Special::*;
        matches!(
            self,
            WarpId | SmId | Clock | Clock64 | GlobalTimer | GlobalTimerLo | GlobalTimerHi
        )
    }
}
