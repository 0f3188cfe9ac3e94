constexpr int THREADS = 128;
constexpr float SOFTENING = 0.01f;

struct __align__(16) Body {
    float x, y, z, mass;
};

extern "C" __global__ void nbody(int n, const Body* __restrict__ bodies, float* __restrict__ out) {
    __shared__ Body tile[THREADS];
    int t = threadIdx.x, i = blockIdx.x * THREADS + t;
    Body own = i < n ? bodies[i] : Body{};
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int start = 0; start < n; start += THREADS) {
        tile[t] = start + t < n ? bodies[start + t] : Body{};
        __syncthreads();
        for (int j = 0; j < THREADS; j++) {
            Body other = tile[j];
            float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + SOFTENING);
            float pull = other.mass * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        __syncthreads();
    }
    if (i < n) {
        out[3 * i] = ax;
        out[3 * i + 1] = ay;
        out[3 * i + 2] = az;
    }
}
