//! The tensor cores: their arithmetic, and the products that warpgroups have in flight.

mod number;
mod operand;
mod product;
mod shared;
mod warpgroup;

pub(crate) use operand::{Operand, each_element};
pub(crate) use product::Multiplier;
pub(crate) use shared::{PIECE_BYTES, SharedMatrix, Sources};
pub(crate) use warpgroup::{GROUP_WARPS, Pending, Warpgroups, members};

/// The rows of A and D that belong to each warp of a warpgroup.
pub(crate) const WARP_ROWS: u32 = 16;

/// Compiles `work` for AVX2 too. It takes the same steps either way, and so gives the same bits.
#[inline(always)]
fn on_wide_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the host has AVX2.
        return unsafe { with_avx2(work) };
    }
    work();
}
