extern "C" __global__ void mandelbrot(int height, int width, int limit, unsigned* __restrict__ out) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= height || column >= width) {
        return;
    }
    float cx = 3.0f * column / width - 2.0f, cy = 2.0f * row / height - 1.0f;
    float x = 0.0f, y = 0.0f;
    unsigned count = 0;
    while (count < limit && fmaf(x, x, y * y) <= 4.0f) {
        float next = fmaf(x, x, fmaf(-y, y, cx));
        y = fmaf(2.0f * x, y, cy);
        x = next;
        count++;
    }
    out[row * width + column] = count;
}
