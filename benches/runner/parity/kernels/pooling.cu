extern "C" __global__ void pooling(int planes, int height, int width,
                                   const float* __restrict__ images, float* __restrict__ out) {
    int out_height = (height + 1) / 2, out_width = (width + 1) / 2;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= planes * out_height * out_width) {
        return;
    }
    int column = i % out_width, row = i / out_width % out_height, plane = i / out_width / out_height;
    float greatest = -INFINITY;
    for (int y = 2 * row; y < min(2 * row + 3, height); y++) {
        for (int x = 2 * column; x < min(2 * column + 3, width); x++) {
            greatest = fmaxf(greatest, images[(plane * height + y) * width + x]);
        }
    }
    out[i] = greatest;
}
