// libcu++'s pipelines, barriers and atomics, in blocks of 128 threads.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/semaphore>

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

constexpr int THREADS = 128, STAGES = 2;
constexpr auto BATCH_BYTES = cuda::aligned_size_t<16>(THREADS * sizeof(int));

// The next four reverse each batch of 128 items.

__global__ void thread_pipeline(const int* in, int* out, int batches) {
    __shared__ int stages[STAGES][THREADS];
    auto pipeline = cuda::make_pipeline();
    for (int batch = 0, fetched = 0; batch < batches; batch++) {
        for (; fetched < batch + STAGES; fetched++) {
            pipeline.producer_acquire();
            if (fetched < batches) {
                cuda::memcpy_async(&stages[fetched % STAGES][threadIdx.x],
                                   &in[fetched * THREADS + threadIdx.x], sizeof(int), pipeline);
            }
            pipeline.producer_commit();
        }
        cuda::pipeline_consumer_wait_prior<STAGES - 1>(pipeline);
        __syncthreads();
        out[batch * THREADS + threadIdx.x] = stages[batch % STAGES][THREADS - 1 - threadIdx.x];
        __syncthreads();
        pipeline.consumer_release();
    }
}

__global__ void block_pipeline(const int* in, int* out, int batches) {
    __shared__ alignas(16) int stages[STAGES][THREADS];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int batch = 0, fetched = 0; batch < batches; batch++) {
        for (; fetched < min(batch + STAGES, batches); fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, stages[fetched % STAGES], in + fetched * THREADS, BATCH_BYTES,
                               pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        out[batch * THREADS + threadIdx.x] = stages[batch % STAGES][THREADS - 1 - threadIdx.x];
        pipeline.consumer_release();
    }
}

// This is `cp.async` on Ampere, and a bulk copy on Hopper.
__global__ void barrier_copy(const int* in, int* out, int batches) {
    __shared__ alignas(16) int stage[THREADS];
    __shared__ Barrier filled;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&filled, THREADS);
    block.sync();
    for (int batch = 0; batch < batches; batch++) {
        cuda::memcpy_async(block, stage, in + batch * THREADS, BATCH_BYTES, filled);
        filled.arrive_and_wait();
        out[batch * THREADS + threadIdx.x] = stage[THREADS - 1 - threadIdx.x];
#if __CUDA_ARCH__ >= 900
        cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
#endif
        block.sync();
    }
}

// The first warp produces, and the others consume.
__global__ void producer_and_consumers(const int* in, int* out, int batches) {
    __shared__ int stages[STAGES][THREADS];
    __shared__ Barrier emptied[STAGES], filled[STAGES];
    if (threadIdx.x < STAGES) {
        init(&emptied[threadIdx.x], THREADS);
        init(&filled[threadIdx.x], THREADS);
    }
    __syncthreads();
    if (threadIdx.x < 32) {
        for (int batch = 0; batch < batches; batch++) {
            emptied[batch % STAGES].arrive_and_wait();
            for (int i = threadIdx.x; i < THREADS; i += 32) {
                stages[batch % STAGES][i] = in[batch * THREADS + i];
            }
            (void)filled[batch % STAGES].arrive();
        }
        return;
    }
    for (auto& stage : emptied) (void)stage.arrive();
    for (int batch = 0; batch < batches; batch++) {
        filled[batch % STAGES].arrive_and_wait();
        for (int i = threadIdx.x - 32; i < THREADS; i += THREADS - 32) {
            out[batch * THREADS + i] = stages[batch % STAGES][THREADS - 1 - i];
        }
        (void)emptied[batch % STAGES].arrive();
    }
}

// The next three add up one item for each block.

__global__ void last_block_sums(const int* in, int* out, int* scratch) {
    if (threadIdx.x != 0) return;
    scratch[1 + blockIdx.x] = in[blockIdx.x];
    cuda::atomic_ref<int, cuda::thread_scope_device> finished(scratch[0]);
    if (finished.fetch_add(1, cuda::memory_order_acq_rel) == gridDim.x - 1) {
        for (int block = 0; block < gridDim.x; block++) *out += scratch[1 + block];
    }
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> turn(1);

__global__ void sum_in_turn(const int* in, int* out, int*) {
    if (threadIdx.x != 0) return;
    turn.acquire();
    *out += in[blockIdx.x];
    turn.release();
}

__device__ cuda::latch<cuda::thread_scope_device> all_eight(8);

__global__ void sum_after_latch(const int* in, int* out, int* scratch) {
    if (threadIdx.x != 0) return;
    scratch[blockIdx.x] = in[blockIdx.x];
    all_eight.arrive_and_wait();
    if (blockIdx.x == 0) {
        for (int block = 0; block < 8; block++) *out += scratch[block];
    }
}
