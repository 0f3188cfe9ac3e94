// A block of 16 x 16 threads stores a tile with TMA, reads it back, and clears it.
#include <cuda.h>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

enum Form { right, source_wait, read_only, shared_fence, no_fence };

template <Form form>
__global__ void readback(const __grid_constant__ CUtensorMap map, int* data, int* seen, int rounds) {
    __shared__ alignas(128) int tile[16][16];
    int at = threadIdx.y * 16 + threadIdx.x;
    for (int round = 0; round < rounds; round++) {
        tile[threadIdx.y][threadIdx.x] = round * 256 + at; // fills
        if (form == shared_fence) {
            ptx::fence_proxy_async(ptx::space_shared);
        } else if (form != no_fence) {
            ptx::fence_proxy_async();
        }
        __syncthreads();
        if (at == 0) {
            ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, {0, 0}, tile); // stores
            ptx::cp_async_bulk_commit_group();
            if (form == source_wait) {
                ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>{});
            } else {
                ptx::cp_async_bulk_wait_group(ptx::n32_t<0>{});
            }
        }
        __syncthreads();
        seen[round * 256 + at] = form == read_only ? __ldg(&data[at]) : data[at]; // reads back
        data[at] = 0; // clears
    }
}

template __global__ void readback<right>(const __grid_constant__ CUtensorMap, int*, int*, int);
template __global__ void readback<source_wait>(const __grid_constant__ CUtensorMap, int*, int*, int);
template __global__ void readback<read_only>(const __grid_constant__ CUtensorMap, int*, int*, int);
template __global__ void readback<shared_fence>(const __grid_constant__ CUtensorMap, int*, int*, int);
template __global__ void readback<no_fence>(const __grid_constant__ CUtensorMap, int*, int*, int);
