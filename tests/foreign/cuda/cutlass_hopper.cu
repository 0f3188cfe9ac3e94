// CUTLASS's warp-specialised products for Hopper, with TMA in both the main loop and the epilogue.
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/device_kernel.h>

using namespace cute;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

// D = A Bt, where A is m x k, B is n x k, and all three are row-major.
template <class Tile, class Cluster, class MainSchedule, class EpilogueSchedule>
struct Gemm {
    using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
        cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster, Shape<_64, _32>, float,
        float, void, RowMajor, 4, float, RowMajor, 4, EpilogueSchedule>::CollectiveOp;
    using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
        cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, half_t, RowMajor, 8, half_t,
        ColumnMajor, 8, float, Tile, Cluster, cutlass::gemm::collective::StageCount<3>,
        MainSchedule>::CollectiveOp;
    using Kernel =
        cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue>;
    using Params = typename Kernel::Params;

    // What CUTLASS's host code does, but for the tensor maps, whose places it gives.
    static __device__ void prepare(Params& params, unsigned* facts, int m, int n, int k) {
        params.mode = cutlass::gemm::GemmUniversalMode::kGemm;
        params.problem_shape = {m, n, k, 1};
        params.mainloop.tma_transaction_bytes = Mainloop::TmaTransactionBytes;
        params.mainloop.tma_transaction_bytes_mk = Mainloop::TmaTransactionBytesMK;
        params.mainloop.tma_transaction_bytes_nk = Mainloop::TmaTransactionBytesNK;
        params.epilogue.thread.op_2.op_0.scalars[0] = 1; // alpha
        int tiles_down = ceil_div(m, size<0>(Tile{})), tiles_across = ceil_div(n, size<1>(Tile{}));
        auto& scheduler = params.scheduler;
        scheduler.raster_order_ = decltype(scheduler.raster_order_)::AlongM;
        scheduler.blocks_per_problem_ = tiles_down * tiles_across;
        scheduler.divmod_batch_ = tiles_down * tiles_across;
        scheduler.divmod_cluster_shape_major_ = uint64_t(size<0>(Cluster{}));
        scheduler.divmod_cluster_shape_minor_ = uint64_t(size<1>(Cluster{}));
        scheduler.divmod_cluster_blk_major_ = tiles_down / size<0>(Cluster{});
        auto offset = [&](const void* map) { return (const char*)map - (const char*)&params; };
        facts[0] = sizeof(Params);
        facts[1] = Kernel::SharedStorageSize;
        facts[2] = Kernel::MaxThreadsPerBlock;
        facts[3] = offset(params.mainloop.tma_load_a.get_tma_descriptor());
        facts[4] = offset(params.mainloop.tma_load_b.get_tma_descriptor());
        facts[5] = offset(params.epilogue.tma_store_d.get_tma_descriptor());
    }
};

using Pingpong = Gemm<Shape<_64, _64, _64>, Shape<_2, _1, _1>,
                      cutlass::gemm::KernelTmaWarpSpecializedPingpong,
                      cutlass::epilogue::TmaWarpSpecialized>;

template __global__ void cutlass::device_kernel<Pingpong::Kernel>(
    const __grid_constant__ Pingpong::Params);

__global__ void prepare(Pingpong::Params* params, unsigned* facts, int m, int n, int k) {
    Pingpong::prepare(*params, facts, m, n, k);
}
