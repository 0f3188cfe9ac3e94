extern "C" __global__ void kmeans(int n, int clusters, int features,
                                  const float* __restrict__ points,
                                  const float* __restrict__ centres, unsigned* __restrict__ out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) {
        return;
    }
    float least = INFINITY;
    int nearest = 0;
    for (int cluster = 0; cluster < clusters; cluster++) {
        float distance = 0.0f;
        for (int feature = 0; feature < features; feature++) {
            float gap = points[feature * n + i] - centres[cluster * features + feature];
            distance += gap * gap;
        }
        if (distance < least) {
            least = distance;
            nearest = cluster;
        }
    }
    out[i] = nearest;
}
