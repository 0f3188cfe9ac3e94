constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;

__device__ float warp_scan(float value, int lane) {
    for (int step = 0; step < 5; step++) {
        int distance = 1 << step;
        float below = __shfl_up_sync(0xffffffff, value, distance);
        if (lane >= distance) {
            value += below;
        }
    }
    return value;
}

extern "C" __global__ void scan(int n, const float* __restrict__ x, float* __restrict__ out) {
    __shared__ float totals[WARPS];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = warp_scan(i < n ? x[i] : 0.0f, lane);
    if (lane == 31) {
        totals[warp] = sum;
    }
    __syncthreads();
    if (warp == 0) {
        float total = warp_scan(lane < WARPS ? totals[lane] : 0.0f, lane);
        if (lane < WARPS) {
            totals[lane] = total;
        }
    }
    __syncthreads();
    if (warp > 0) {
        sum += totals[warp - 1];
    }
    if (i < n) {
        out[i] = sum;
    }
}
