// The `nvcuda::wmma` interface to tensor cores.
#include <mma.h>

using namespace nvcuda::wmma;

// C = 2 A Bt, where A is m x k, B is n x k, and all three are row-major. A warp makes a tile.
__global__ void product(const half* a, const half* b, float* c, int n, int k) {
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, 0.0f);
    for (int start = 0; start < k; start += 16) {
        load_matrix_sync(left, a + blockIdx.x * 16 * k + start, k);
        load_matrix_sync(right, b + blockIdx.y * 16 * k + start, k);
        mma_sync(sums, left, right, sums);
    }
    for (float& sum : sums.x) sum *= 2;
    store_matrix_sync(c + blockIdx.x * 16 * n + blockIdx.y * 16, sums, n, mem_row_major);
}

// Each of two warps stores a tile and loads the other's, with no barrier.
__global__ void swap_tiles(float* out) {
    __shared__ alignas(32) float tiles[2][256];
    fragment<accumulator, 16, 16, 16, float> sums;
    int warp = threadIdx.x / 32;
    fill_fragment(sums, warp);
    store_matrix_sync(tiles[warp], sums, 16, mem_row_major);     // stores
    load_matrix_sync(sums, tiles[1 - warp], 16, mem_col_major); // loads
    store_matrix_sync(out + warp * 256, sums, 16, mem_row_major);
}
