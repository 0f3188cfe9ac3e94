//! One description of a tensor map, in each side's encoding.

use super::Side;
use cudarc::driver::sys::{self, CUtensorMapDataType as Element, CUtensorMapSwizzle as Swizzle};
use ptx_sim::TensorMap;
use std::mem::MaybeUninit;

/// The 128 bytes of `map`, for [`Case::computed`](super::Case::computed).
pub fn encode(side: Side, map: &TensorMap) -> Vec<u8> {
    if side == Side::Simulator {
        return map.encode().into();
    }
    let element = match map.element_bytes {
        1 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        _ => Element::CU_TENSOR_MAP_DATA_TYPE_UINT64,
    };
    let swizzle = match map.swizzle_bytes {
        0 => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
        32 => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        64 => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        _ => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
    };
    let mut encoded = MaybeUninit::<sys::CUtensorMap>::zeroed();
    // SAFETY: each array has entries for the highest rank, and any bytes make a `CUtensorMap`.
    unsafe {
        let result = sys::cuTensorMapEncodeTiled(
            encoded.as_mut_ptr(),
            element,
            map.rank.into(),
            map.address as *mut _,
            map.extents.as_ptr(),
            map.strides.as_ptr(),
            map.box_extents.map(u32::from).as_ptr(),
            [1; 5].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        );
        assert_eq!(result, sys::CUresult::CUDA_SUCCESS, "the driver refuses {map:?}");
        bytemuck::bytes_of(&encoded.assume_init().opaque).to_vec()
    }
}
