constexpr int THREADS = 512;

extern "C" __global__ void bitonic(int n, const unsigned* __restrict__ keys,
                                   unsigned* __restrict__ out) {
    __shared__ unsigned tile[THREADS];
    int t = threadIdx.x, i = blockIdx.x * THREADS + t;
    tile[t] = i < n ? keys[i] : 0xffffffffu;
    __syncthreads();
    for (int size = 2; size <= THREADS; size *= 2) {
        for (int stride = size / 2; stride > 0; stride /= 2) {
            int partner = t ^ stride;
            if (partner > t) {
                unsigned a = tile[t], b = tile[partner];
                if ((a > b) == ((t & size) == 0)) {
                    tile[t] = b;
                    tile[partner] = a;
                }
            }
            __syncthreads();
        }
    }
    if (i < n) {
        out[i] = tile[t];
    }
}
