//! Has the driver encode tensor maps.
//!
//! Its functions are looked up here because cudarc panics if the driver lacks them, and leaves them
//! out when built beside a CUDA 11 toolkit.

use super::driver::{check, function};
use crate::backend::TensorMapSpec;
use crate::error::Result;
use cudarc::driver::sys::CUresult;

#[repr(C, align(128))]
struct Encoded([u8; 128]);
use std::sync::OnceLock;

const NO_INTERLEAVE: u32 = 0;

/// Calls the function of this name, which differs from the other in the arguments given here.
macro_rules! encode_with {
    ($name:literal, $spec:expr, $($argument:expr => $ty:ty),*) => {{
        type Encode = unsafe extern "C" fn(
            *mut Encoded, u32, u32, u64, *const u64, *const u64, $($ty,)* *const u32, u32, u32, u32, u32,
        ) -> CUresult;
        let (TensorMapSpec { map, l2_prefetch }, mut encoded) = ($spec, Encoded([0; 128]));
        static ENCODE: OnceLock<Result<Encode>> = OnceLock::new();
        let encode = ENCODE.get_or_init(|| function::<Encode>($name).map(|found| *found)).clone()?;
        let result = encode(
            &mut encoded,
            map.element as u32,
            map.rank.into(),
            map.address,
            map.extents.as_ptr(),
            map.strides.as_ptr(),
            $($argument,)*
            map.element_strides.map(u32::from).as_ptr(),
            NO_INTERLEAVE,
            ordinal(map.swizzle_bytes.into(), 32),
            ordinal(*l2_prefetch, 64),
            map.fills_nan.into(),
        );
        check($name, result).map(|()| encoded.0)
    }};
}

/// The driver numbers sizes that double from `least` on as 1, 2 and 3, and none as 0.
fn ordinal(bytes: usize, least: usize) -> u32 {
    (bytes / least).checked_ilog2().map_or(0, |doublings| doublings + 1)
}

pub(super) fn encode(spec: &TensorMapSpec) -> Result<[u8; 128]> {
    let extents = spec.map.box_extents.map(u32::from);
    let corners = spec.map.im2col.map(|corners| corners.map(|corner| corner.map(i32::from)));
    // SAFETY: those are the signatures in cuda.h, and each array has entries for the highest rank.
    unsafe {
        match &corners {
            None => encode_with!("cuTensorMapEncodeTiled", spec, extents.as_ptr() => *const u32),
            Some([lower, upper]) => encode_with!(
                "cuTensorMapEncodeIm2col",
                spec,
                lower.as_ptr() => *const i32,
                upper.as_ptr() => *const i32,
                extents[0] => u32,
                extents[1] => u32
            ),
        }
    }
}
