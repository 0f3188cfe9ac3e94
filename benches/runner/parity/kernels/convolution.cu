constexpr int RADIUS = 2;
constexpr int SIDE = 2 * RADIUS + 1;

extern "C" __global__ void convolution(int height, int width, const float* __restrict__ image,
                                       const float* __restrict__ filter, float* __restrict__ out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) {
        return;
    }
    float sum = 0.0f;
    for (int j = 0; j < SIDE; j++) {
        for (int i = 0; i < SIDE; i++) {
            int row = y + j - RADIUS, column = x + i - RADIUS;
            if (row >= 0 && row < height && column >= 0 && column < width) {
                sum += filter[j * SIDE + i] * image[row * width + column];
            }
        }
    }
    out[y * width + x] = sum;
}
