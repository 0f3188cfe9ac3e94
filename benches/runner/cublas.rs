//! The peer of the matrix products, which is loaded when it is first needed.

use crate::Result;
use cudarc::cublas::{result, sys};
use half::bf16;
use ptx_runtime::access::Writable;
use ptx_runtime::{Buffer, Device};

/// A handle that works on a device's default stream.
pub struct Cublas(sys::cublasHandle_t);

impl Cublas {
    pub fn new(device: &Device) -> Result<Self> {
        // SAFETY: it only tries to open NVIDIA's library.
        if !unsafe { sys::is_culib_present() } {
            return Err("cannot load cuBLAS; put its folder on the library path".into());
        }
        // This makes the device's context current.
        device.synchronize()?;
        let cublas = Self(result::create_handle()?);
        // SAFETY: the handle and the stream are alive.
        unsafe { result::set_stream(cublas.0, device.default_stream().as_raw().cast()) }?;
        Ok(cublas)
    }

    /// `C = A Bᵀ` of row-major matrices, which to cuBLAS is `Cᵀ = B Aᵀ`.
    pub fn multiply<A>(
        &self,
        [m, n, k]: [usize; 3],
        a: &Buffer<bf16, A>,
        b: &Buffer<bf16, A>,
        c: &mut Buffer<bf16, impl Writable>,
    ) -> Result<()> {
        assert_eq!([a.len(), b.len(), c.len()], [m * k, n * k, m * n]);
        let (m, n, k) = (m.try_into()?, n.try_into()?, k.try_into()?);
        let ty = sys::cudaDataType::CUDA_R_16BF;
        // SAFETY: the buffers have these shapes, and the caller keeps them until it synchronises.
        unsafe {
            result::gemm_ex(
                self.0,
                sys::cublasOperation_t::CUBLAS_OP_T,
                sys::cublasOperation_t::CUBLAS_OP_N,
                n,
                m,
                k,
                std::ptr::from_ref(&1.0f32).cast(),
                b.address() as _,
                ty,
                k,
                a.address() as _,
                ty,
                k,
                std::ptr::from_ref(&0.0f32).cast(),
                c.address() as _,
                ty,
                n,
                sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }?;
        Ok(())
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: this value owns the handle.
        let _ = unsafe { result::destroy_handle(self.0) };
    }
}
