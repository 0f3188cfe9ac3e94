extern "C" __global__ void gather(int n, const float* __restrict__ table,
                                  const int* __restrict__ indices, float* __restrict__ out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        out[i] = table[indices[i]];
    }
}
