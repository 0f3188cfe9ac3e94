// CUB's collectives for warps and blocks, and its scan across blocks. Each block has 128 threads.
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

constexpr int THREADS = 128, ITEMS = 4;

// Loads the block's 512 items, lets `work` change them, and stores them.
template <class Work>
__device__ void transform(const int* in, int* out, Work work) {
    using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<int, THREADS, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union {
        typename Load::TempStorage load;
        typename Store::TempStorage store;
    } storage;
    int items[ITEMS];
    Load(storage.load).Load(in + blockIdx.x * THREADS * ITEMS, items);
    __syncthreads();
    work(items);
    Store(storage.store).Store(out + blockIdx.x * THREADS * ITEMS, items);
}

template <cub::BlockReduceAlgorithm algorithm>
__device__ void sum(const int* in, int* out, int count) {
    using Reduce = cub::BlockReduce<int, THREADS, algorithm>;
    __shared__ typename Reduce::TempStorage storage;
    int total = Reduce(storage).Sum(in[threadIdx.x], count);
    if (threadIdx.x == 0) *out = total;
}

__global__ void sum_by_warps(const int* in, int* out, int count) {
    sum<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out, count);
}

__global__ void sum_by_raking(const int* in, int* out, int count) {
    sum<cub::BLOCK_REDUCE_RAKING>(in, out, count);
}

// Each row reuses the storage with no barrier, which CUB's manual forbids.
__global__ void sum_rows(const int* in, int* out, int rows) {
    using Reduce = cub::BlockReduce<int, THREADS>;
    __shared__ Reduce::TempStorage storage;
    for (int row = 0; row < rows; row++) {
        int total = Reduce(storage).Sum(in[row * THREADS + threadIdx.x]); // reuses
        if (threadIdx.x == 0) out[row] = total;
    }
}

template <cub::BlockScanAlgorithm algorithm>
__device__ void scan(const int* in, int* out) {
    using Scan = cub::BlockScan<int, THREADS, algorithm>;
    __shared__ typename Scan::TempStorage storage;
    transform(in, out, [](int(&items)[ITEMS]) { Scan(storage).InclusiveSum(items, items); });
}

__global__ void scan_by_raking(const int* in, int* out) { scan<cub::BLOCK_SCAN_RAKING>(in, out); }

__global__ void scan_by_warps(const int* in, int* out) { scan<cub::BLOCK_SCAN_WARP_SCANS>(in, out); }

__global__ void radix_sort(const int* in, int* out) {
    using Sort = cub::BlockRadixSort<int, THREADS, ITEMS>;
    __shared__ Sort::TempStorage storage;
    transform(in, out, [](int(&items)[ITEMS]) { Sort(storage).Sort(items); });
}

__global__ void merge_sort(const int* in, int* out) {
    using Sort = cub::BlockMergeSort<int, THREADS, ITEMS>;
    __shared__ Sort::TempStorage storage;
    transform(in, out, [](int(&items)[ITEMS]) { Sort(storage).Sort(items, cuda::std::less{}); });
}

__global__ void warp_sort(const int* in, int* out) {
    using Sort = cub::WarpMergeSort<int, ITEMS, 16>;
    __shared__ Sort::TempStorage storage[THREADS / 16];
    transform(in, out, [](int(&items)[ITEMS]) {
        Sort(storage[threadIdx.x / 16]).Sort(items, cuda::std::less{});
    });
}

__global__ void differences(const int* in, int* out) {
    using Difference = cub::BlockAdjacentDifference<int, THREADS>;
    __shared__ Difference::TempStorage storage;
    transform(in, out, [](int(&items)[ITEMS]) {
        Difference(storage).SubtractLeft(items, items, cuda::std::minus{});
    });
}

template <cub::BlockHistogramAlgorithm algorithm>
__device__ void count(const int* in, unsigned* counts) {
    using Histogram = cub::BlockHistogram<int, THREADS, ITEMS, 64, algorithm>;
    __shared__ typename Histogram::TempStorage storage;
    __shared__ unsigned bins[64];
    int items[ITEMS];
    cub::LoadDirectStriped<THREADS>(threadIdx.x, in + blockIdx.x * THREADS * ITEMS, items);
    Histogram(storage).Histogram(items, bins);
    __syncthreads();
    if (threadIdx.x < 64) atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}

__global__ void count_by_atomics(const int* in, unsigned* counts) {
    count<cub::BLOCK_HISTO_ATOMIC>(in, counts);
}

__global__ void count_by_sorting(const int* in, unsigned* counts) {
    count<cub::BLOCK_HISTO_SORT>(in, counts);
}

__global__ void warp_scan(const int* in, int* out) {
    using Scan = cub::WarpScan<double>;
    __shared__ Scan::TempStorage storage[THREADS / 32];
    double total;
    Scan(storage[threadIdx.x / 32]).InclusiveSum(in[threadIdx.x], total);
    out[threadIdx.x] = total;
}

// Each multiple of 5 starts a segment, as does each warp.
__global__ void segmented_sum(const int* in, int* out) {
    using Reduce = cub::WarpReduce<float>;
    __shared__ Reduce::TempStorage storage[THREADS / 32];
    bool is_head = threadIdx.x % 5 == 0 || threadIdx.x % 32 == 0;
    float total = Reduce(storage[threadIdx.x / 32]).HeadSegmentedSum(in[threadIdx.x], is_head);
    if (is_head) out[threadIdx.x] = total;
}

using Tiles = cub::ScanTileState<int>;

__global__ void clear_tiles(Tiles tiles, int count) { tiles.InitializeStatus(count); }

__global__ void look_back(Tiles tiles, const int* in, int* out) {
    using Scan = cub::BlockScan<int, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    using Prefix = cub::TilePrefixCallbackOp<int, cuda::std::plus<>, Tiles>;
    __shared__ Scan::TempStorage scan_storage;
    __shared__ Prefix::TempStorage prefix_storage;
    transform(in, out, [&](int(&items)[ITEMS]) {
        if (blockIdx.x == 0) {
            int total;
            Scan(scan_storage).InclusiveSum(items, items, total);
            if (threadIdx.x == 0) tiles.SetInclusive(0, total);
        } else {
            Prefix prefix(tiles, prefix_storage, {}, blockIdx.x);
            Scan(scan_storage).InclusiveSum(items, items, prefix);
        }
    });
}
