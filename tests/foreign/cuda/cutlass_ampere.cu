// CUTLASS's product for Ampere, with three stages of `cp.async`.
#include <cutlass/gemm/device/gemm.h>

using cutlass::gemm::GemmShape;
using cutlass::half_t;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Kernel = cutlass::gemm::device::Gemm<half_t, RowMajor, half_t, ColumnMajor, float, RowMajor,
                                           float, cutlass::arch::OpClassTensorOp,
                                           cutlass::arch::Sm80, GemmShape<64, 64, 32>,
                                           GemmShape<32, 32, 32>, GemmShape<16, 8, 16>>::GemmKernel;

// C = A Bt, where A is m x k, B is n x k, and all three are row-major.
__global__ void product(half_t* a, half_t* b, float* c, int m, int n, int k) {
    __shared__ Kernel::SharedStorage storage;
    Kernel::Params params({m, n, k}, {int(gridDim.x), int(gridDim.y), 1}, {a, k}, {b, k}, {c, n},
                          {c, n}, {1.0f, 0.0f});
    Kernel()(params, storage);
}
