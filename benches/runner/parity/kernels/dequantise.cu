struct Block {
    float scale;
    signed char levels[32];
};

extern "C" __global__ void dequantise(int n, const Block* __restrict__ blocks,
                                      float* __restrict__ out) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        const Block& block = blocks[i / 32];
        out[i] = block.scale * block.levels[i % 32];
    }
}
