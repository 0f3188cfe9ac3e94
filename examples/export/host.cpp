// Launches gather.ptx with CUDA's driver API, once with good indices and once with a bad one.
//
// Its names and numbers are copied from the top of that file. A host that is not built together
// with its kernels should parse them instead, as exported.py does.

#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

struct FailureRecord {
    uint32_t published, site, block[3], thread[3];
    uint64_t values[3];
};

static void require(bool holds, const char *what) {
    if (!holds) {
        std::fprintf(stderr, "failed: %s\n", what);
        std::exit(1);
    }
}

#define CUDA(call) require((call) == CUDA_SUCCESS, #call)

template <class T> static CUdeviceptr upload(const std::vector<T> &values) {
    CUdeviceptr address;
    CUDA(cuMemAlloc(&address, values.size() * sizeof(T)));
    CUDA(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)));
    return address;
}

int main(int count, char **arguments) {
    require(count == 2, "the one argument is the path of gather.ptx");
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction gather;
    CUDA(cuInit(0));
    CUDA(cuDeviceGet(&device, 0));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuModuleLoad(&module, arguments[1]));
    CUDA(cuModuleGetFunction(&gather, module, "gather"));

    FailureRecord *record;
    CUdeviceptr mapped, symbol;
    CUDA(cuMemHostAlloc(reinterpret_cast<void **>(&record), sizeof *record, CU_MEMHOSTALLOC_DEVICEMAP));
    *record = {};
    CUDA(cuMemHostGetDevicePointer(&mapped, record, 0));
    CUDA(cuModuleGetGlobal(&symbol, nullptr, module, "ptx_dsl_failure_record"));
    CUDA(cuMemcpyHtoD(symbol, &mapped, sizeof mapped));

    const std::vector<float> table{10, 20, 30};
    std::vector<float> y(1000);
    std::vector<uint32_t> ids(y.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = i * i % table.size();
    uint64_t table_len = table.size(), len = y.size();
    CUdeviceptr table_address = upload(table), ids_address = upload(ids), y_address = upload(y);
    auto launch = [&] {
        void *slots[] = {&table_address, &table_len, &ids_address, &len, &y_address, &len};
        CUDA(cuLaunchKernel(gather, (len + 255) / 256, 1, 1, 256, 1, 1, 0, nullptr, slots, nullptr));
        CUDA(cuCtxSynchronize());
    };

    launch();
    require(!record->published, "no check fails");
    CUDA(cuMemcpyDtoH(y.data(), y_address, len * sizeof(float)));
    for (size_t i = 0; i < len; ++i) require(y[i] == table[ids[i]], "the result is right");

    CUDA(cuMemsetD32(ids_address + 700 * sizeof(uint32_t), 7, 1));
    launch();
    require(record->published && 256 * record->block[0] + record->thread[0] == 700, "thread 700 fails");
    std::printf("The result is right, and a bad index fails check %u in thread 700.\n", record->site);
}
