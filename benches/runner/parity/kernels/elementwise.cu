extern "C" __global__ void elementwise(int n, float a, const float* __restrict__ x,
                                       const float* __restrict__ y, float* __restrict__ out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        out[i] = fmaxf(a * x[i] + y[i], 0.0f);
    }
}
