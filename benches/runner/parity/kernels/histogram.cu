constexpr int BINS = 256;

// A block has one thread for each bin.
extern "C" __global__ void histogram(int n, const unsigned char* __restrict__ bytes,
                                     unsigned* __restrict__ counts) {
    __shared__ unsigned bins[BINS];
    int t = threadIdx.x;
    bins[t] = 0;
    __syncthreads();
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + t; i < n; i += stride) {
        atomicAdd(&bins[bytes[i]], 1);
    }
    __syncthreads();
    atomicAdd(&counts[t], bins[t]);
}
