constexpr float RATE = 0.02f, VOLATILITY = 0.3f;

__device__ float normal_cdf(float x) {
    return 0.5f + 0.5f * erff(x * 0.70710678f);
}

extern "C" __global__ void black_scholes(int n, const float* __restrict__ prices,
                                         const float* __restrict__ strikes,
                                         const float* __restrict__ years, float* __restrict__ out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float price = prices[i], strike = strikes[i], time = years[i];
        float spread = VOLATILITY * sqrtf(time);
        float d = (logf(price / strike) + (RATE + 0.5f * VOLATILITY * VOLATILITY) * time) / spread;
        out[i] = price * normal_cdf(d) - strike * expf(-RATE * time) * normal_cdf(d - spread);
    }
}
