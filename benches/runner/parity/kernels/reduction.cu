constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;

__device__ float warp_sum(float value) {
    for (int step = 0; step < 5; step++) {
        value += __shfl_down_sync(0xffffffff, value, 16 >> step);
    }
    return value;
}

extern "C" __global__ void reduction(int n, const float* __restrict__ x, float* __restrict__ sums) {
    __shared__ float warp_sums[WARPS];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int stride = gridDim.x * blockDim.x;
    float sum = 0.0f;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        sum += x[i];
    }
    sum = warp_sum(sum);
    if (lane == 0) {
        warp_sums[warp] = sum;
    }
    __syncthreads();
    if (warp == 0) {
        float total = warp_sum(lane < WARPS ? warp_sums[lane] : 0.0f);
        if (lane == 0) {
            sums[blockIdx.x] = total;
        }
    }
}
