constexpr int TILE = 32;
constexpr int BLOCK_ROWS = 8;

extern "C" __global__ void transpose(int rows, int columns, const float* __restrict__ input,
                                     float* __restrict__ out) {
    __shared__ float tile[TILE][TILE + 1];
    int tx = threadIdx.x, ty = threadIdx.y;
    int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int j = 0; j < TILE; j += BLOCK_ROWS) {
        int row = top + ty + j, column = left + tx;
        if (row < rows && column < columns) {
            tile[ty + j][tx] = input[row * columns + column];
        }
    }
    __syncthreads();
    for (int j = 0; j < TILE; j += BLOCK_ROWS) {
        int row = top + tx, column = left + ty + j;
        if (row < rows && column < columns) {
            out[column * rows + row] = tile[tx][ty + j];
        }
    }
}
