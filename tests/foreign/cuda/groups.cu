// Cooperative groups, in blocks of 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/barrier>

namespace cg = cooperative_groups;

template <int SIZE>
__global__ void tile_sum(const int* in, int* out) {
    auto tile = cg::tiled_partition<SIZE>(cg::this_thread_block());
    out[threadIdx.x] = cg::reduce(tile, in[threadIdx.x], cg::plus<int>());
}
template __global__ void tile_sum<8>(const int*, int*);
template __global__ void tile_sum<64>(const int*, int*);

__global__ void tile_scan(const int* in, int* out) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    out[threadIdx.x] = cg::inclusive_scan(tile, in[threadIdx.x]);
}

// One atomic for all the lanes that have an odd number.
__global__ void keep_odd(const int* in, int* out, int* count) {
    int item = in[threadIdx.x];
    if (item & 1) {
        auto group = cg::coalesced_threads();
        int start = cg::invoke_one_broadcast(group, [&] { return atomicAdd(count, group.size()); });
        out[start + group.thread_rank()] = item;
    }
}

__global__ void scan_by_label(const int* in, int* out) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    int item = in[threadIdx.x];
    out[threadIdx.x] = cg::inclusive_scan(cg::labeled_partition(warp, item & 3), item);
}

__global__ void reverse(const int* in, int* out) {
    __shared__ alignas(16) int staged[512];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, staged, in, cuda::aligned_size_t<16>(sizeof staged));
    cg::wait(block);
    for (int i = block.thread_rank(); i < 512; i += block.size()) out[i] = staged[511 - i];
}

// Each of four blocks holds 16 of the bins.
__global__ void __cluster_dims__(4) cluster_count(const int* in, int* counts) {
    __shared__ int bins[16];
    auto cluster = cg::this_cluster();
    if (threadIdx.x < 16) bins[threadIdx.x] = 0;
    cluster.sync();
    int item = in[cg::this_grid().thread_rank()];
    atomicAdd(cluster.map_shared_rank(bins, item / 16) + item % 16, 1);
    cluster.sync();
    if (threadIdx.x < 16) counts[cluster.block_rank() * 16 + threadIdx.x] = bins[threadIdx.x];
}

// Reverses the items of the whole grid, by way of `scratch`.
__global__ void grid_reverse(const int* in, int* out, int* scratch) {
    auto grid = cg::this_grid();
    scratch[grid.thread_rank()] = in[grid.thread_rank()];
    grid.sync();
    out[grid.thread_rank()] = scratch[grid.size() - 1 - grid.thread_rank()];
}
