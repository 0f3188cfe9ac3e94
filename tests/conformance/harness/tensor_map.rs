//! One description of a tensor map, in each side's encoding.

use super::Side;
use cudarc::driver::sys::{
    self, CUtensorMapDataType as Element, CUtensorMapFloatOOBfill as Fill,
    CUtensorMapSwizzle as Swizzle,
};
use ptx_sim::{TensorElement, TensorMap};
use std::mem::MaybeUninit;

/// The 128 bytes of `map`, for [`Case::computed`](super::Case::computed).
pub fn encode(side: Side, map: &TensorMap) -> Vec<u8> {
    if side == Side::Simulator {
        return map.encode().into();
    }
    let element = match map.element {
        TensorElement::U8 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT8,
        TensorElement::U16 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        TensorElement::U32 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        TensorElement::I32 => Element::CU_TENSOR_MAP_DATA_TYPE_INT32,
        TensorElement::U64 => Element::CU_TENSOR_MAP_DATA_TYPE_UINT64,
        TensorElement::I64 => Element::CU_TENSOR_MAP_DATA_TYPE_INT64,
        TensorElement::F16 => Element::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        TensorElement::F32 => Element::CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        TensorElement::F64 => Element::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
        TensorElement::Bf16 => Element::CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        TensorElement::F32Ftz => Element::CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ,
        TensorElement::Tf32 => Element::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
        TensorElement::Tf32Ftz => Element::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ,
    };
    let fill = match map.fills_nan {
        true => Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA,
        false => Fill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    };
    let swizzle = match map.swizzle_bytes {
        0 => Swizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
        32 => Swizzle::CU_TENSOR_MAP_SWIZZLE_32B,
        64 => Swizzle::CU_TENSOR_MAP_SWIZZLE_64B,
        _ => Swizzle::CU_TENSOR_MAP_SWIZZLE_128B,
    };
    let mut encoded = MaybeUninit::<sys::CUtensorMap>::zeroed();
    macro_rules! encode_with {
        ($function:ident, $($argument:expr),*) => {
            sys::$function(
                encoded.as_mut_ptr(),
                element,
                map.rank.into(),
                map.address as *mut _,
                map.extents.as_ptr(),
                map.strides.as_ptr(),
                $($argument,)*
                map.element_strides.map(u32::from).as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
                fill,
            )
        };
    }
    let extents = map.box_extents.map(u32::from);
    // SAFETY: each array has entries for the highest rank, and any bytes make a `CUtensorMap`.
    unsafe {
        let result = match map.im2col.map(|corners| corners.map(|corner| corner.map(i32::from))) {
            None => encode_with!(cuTensorMapEncodeTiled, extents.as_ptr()),
            Some([lower, upper]) => {
                encode_with!(
                    cuTensorMapEncodeIm2col,
                    lower.as_ptr(),
                    upper.as_ptr(),
                    extents[0],
                    extents[1]
                )
            }
        };
        assert_eq!(result, sys::CUresult::CUDA_SUCCESS, "the driver refuses {map:?}");
        bytemuck::bytes_of(&encoded.assume_init().opaque).to_vec()
    }
}
