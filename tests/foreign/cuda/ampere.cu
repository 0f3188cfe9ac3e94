// `cp.async` with an mbarrier, and two questions about bank conflicts.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

enum Wait { on_token, on_parity, on_bit_of_token };

template <Wait wait>
__device__ bool has_ended(unsigned barrier, unsigned long long token, unsigned parity) {
    unsigned ended;
    if (wait == on_token) {
        asm volatile("{ .reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(ended) : "r"(barrier), "l"(token) : "memory");
    } else {
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(ended) : "r"(barrier), "r"(parity) : "memory");
    }
    return ended;
}

// One warp copies 512 floats.
template <Wait wait>
__global__ void tracked_copy(const float4* in, float* out) {
    __shared__ float4 staged[128];
    __shared__ unsigned long long landed;
    unsigned barrier = __cvta_generic_to_shared(&landed);
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 33;" ::"r"(barrier) : "memory");
    __syncthreads();
    for (int i = threadIdx.x; i < 128; i += 32) __pipeline_memcpy_async(&staged[i], &in[i], 16);
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
    if (threadIdx.x == 0) {
        unsigned long long token;
        asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(token) : "r"(barrier) : "memory"); // arrives
        unsigned parity = wait == on_bit_of_token ? token >> 63 : 0; // takes a bit
        while (!has_ended<wait>(barrier, token, parity)) {}
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 512; i += 32) out[i] = reinterpret_cast<float*>(staged)[i];
}
template __global__ void tracked_copy<on_token>(const float4*, float*);
template __global__ void tracked_copy<on_parity>(const float4*, float*);
template __global__ void tracked_copy<on_bit_of_token>(const float4*, float*);

// One warp copies 512 integers, 16 bytes for each lane, from and to the given offsets.
__global__ void wide_copy(const int* in, int* out, int from, int to) {
    __shared__ alignas(128) int staged[512 + 32];
    for (int i = 4 * threadIdx.x; i < 512; i += 128) {
        __pipeline_memcpy_async(&staged[to + i], &in[from + i], 16); // copies
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    for (int i = threadIdx.x; i < 512; i += 32) out[i] = staged[to + i];
}

// 32 x 8 threads fill a tile of 16 x 32, which may be followed by memory that they do not use.
__global__ void half_tile(float* out) {
    extern __shared__ half tile[][32];
    for (int pass = 0; pass < 2; pass++) {
        int row = 8 * pass + threadIdx.y;
        tile[row][threadIdx.x] = row * 32 + threadIdx.x; // stores halves
    }
    __syncthreads();
    for (int row = threadIdx.y; row < 16; row += 8) {
        out[row * 32 + threadIdx.x] = tile[15 - row][threadIdx.x];
    }
}
