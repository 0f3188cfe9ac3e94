// What C++ itself makes nvcc emit. Unless it says otherwise, a kernel maps one item for each thread.
#ifndef __CUDACC_RTC__
#include <cassert>
#include <cstdio>
#endif
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct Affine {
    char offset;
    const int* in;
    short factors[3];
    int* out;
};

__global__ void by_struct(Affine affine) {
    int i = threadIdx.x;
    affine.out[i] = affine.in[i] * affine.factors[i % 3] + affine.offset;
}

__constant__ int primes[2][4] = {{2, 3, 5, 7}, {11, 13, 17, 19}};
__device__ int squares[4] = {0, 1, 4, 9}, cubes[4] = {0, 1, 8, 27};
__device__ int* powers[2] = {squares, cubes + 1};
__device__ struct __attribute__((packed)) { char tag; const char* text; } word = {1, "warp"};

__global__ void tables(const int* in, int* out) {
    int item = in[threadIdx.x];
    out[threadIdx.x] = primes[item & 1][item & 3] + powers[item & 1][item % 3] + word.text[item & 3];
}

// The greatest number of equal decimal digits in the item's square.
__global__ void local_array(const int* in, int* out) {
    int counts[10] = {}, most = 0;
    for (int rest = in[threadIdx.x] * in[threadIdx.x]; rest; rest /= 10) {
        most = max(most, ++counts[rest % 10]);
    }
    out[threadIdx.x] = most;
}

__device__ __noinline__ int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__global__ void recursion(const int* in, int* out) {
    out[threadIdx.x] = fibonacci(in[threadIdx.x] % 12);
}

// Each level of these two points into the frame of the one before.
struct Link {
    int value;
    const Link* next;
};
__device__ __noinline__ int descend(int n, const Link* list);

__device__ __noinline__ int extend(int n, const Link* list) {
    Link link{n, list};
    return descend(n - 1, &link) + link.value;
}

__device__ __noinline__ int descend(int n, const Link* list) {
    if (n > 0) return extend(n, list);
    int total = 0;
    for (; list; list = list->next) total += list->value * list->value;
    return total;
}

__global__ void linked_frames(const int* in, int* out) {
    out[threadIdx.x] = descend(in[threadIdx.x] % 8, nullptr);
}

__device__ int twice(int x) { return 2 * x; }
__device__ int negate(int x) { return -x; }
__device__ int square(int x) { return x * x; }
__device__ int (*operations[])(int) = {twice, negate, square};

__global__ void function_pointers(const int* in, int* out) {
    out[threadIdx.x] = operations[in[threadIdx.x] % 3](in[threadIdx.x]);
}

struct Shape {
    int side;
    __device__ virtual int area() const { return side * side; }
};
struct Triangle : Shape {
    __device__ int area() const override { return side * side / 2; }
};
__device__ __noinline__ int area_of(const Shape& shape) { return shape.area(); }

__global__ void virtual_calls(const int* in, int* out) {
    Shape whole;
    Triangle half;
    whole.side = half.side = in[threadIdx.x];
    out[threadIdx.x] = area_of(whole.side & 1 ? half : whole);
}

__global__ void jump_table(const int* in, int* out) {
    int x = in[threadIdx.x], *result = &out[threadIdx.x];
    switch (x % 8) {
        case 0: *result = x / 3; break;
        case 1: atomicAdd(result, x); break;
        case 2: *result = __popc(x); break;
        case 3: atomicSub(result, x); break;
        case 4: *result = __clz(x); break;
        case 5: atomicOr(result, x << 2); break;
        case 6: *result = x % 7; break;
        case 7: atomicMax(result, x + 9); break;
    }
}

__global__ void wide_integers(const unsigned __int128* in, unsigned __int128* out) {
    unsigned __int128 a = in[2 * threadIdx.x], b = in[2 * threadIdx.x + 1];
    out[threadIdx.x] = a * b + a / (b >> 40) - b;
}

// The low 128 bits of a * b + c - d, where a and b have 64 bits.
__global__ void carry_chain(const uint4* in, uint4* out) {
    uint4 ab = in[3 * threadIdx.x], c = in[3 * threadIdx.x + 1], d = in[3 * threadIdx.x + 2];
    asm("mad.lo.cc.u32 %0, %4, %6, %0; madc.hi.cc.u32 %1, %4, %6, %1;"
        "madc.lo.cc.u32 %2, %5, %7, %2; madc.hi.u32 %3, %5, %7, %3;"
        "mad.lo.cc.u32 %1, %4, %7, %1; madc.hi.cc.u32 %2, %4, %7, %2; addc.u32 %3, %3, 0;"
        "mad.lo.cc.u32 %1, %5, %6, %1; madc.hi.cc.u32 %2, %5, %6, %2; addc.u32 %3, %3, 0;"
        : "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)
        : "r"(ab.x), "r"(ab.y), "r"(ab.z), "r"(ab.w));
    asm("sub.cc.u32 %0, %0, %4; subc.cc.u32 %1, %1, %5; subc.cc.u32 %2, %2, %6;"
        "subc.u32 %3, %3, %7;"
        : "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)
        : "r"(d.x), "r"(d.y), "r"(d.z), "r"(d.w));
    out[threadIdx.x] = c;
}

// Eight results for each pair of items.
__global__ void integer_intrinsics(const unsigned* in, unsigned* out) {
    unsigned a = in[2 * threadIdx.x], b = in[2 * threadIdx.x + 1];
    out += 8 * threadIdx.x;
    out[0] = __umul24(a, b);
    out[1] = __usad(a, b, 5);
    out[2] = __fns(a, 0, b % 8 + 1);
    out[3] = __vabsdiffu4(a, b);
    out[4] = __vaddus2(a, b);
    out[5] = __vsadu4(a, b) + __vsadu2(a, b);
    out[6] = __vimax3_s16x2(a, b, 0x10001);
    out[7] = __urhadd(a, b);
}

// Eight results for each item. The sine's argument is large enough for the slow reduction.
template <class Real>
__global__ void library_functions(const Real* in, Real* out) {
    Real x = in[threadIdx.x];
    out += 8 * threadIdx.x;
    out[0] = sin(x * Real(1ll << 40));
    out[1] = exp(x);
    out[2] = log1p(x * x);
    out[3] = pow(fabs(x), Real(1.5));
    out[4] = atan2(x, Real(0.5));
    out[5] = tanh(x);
    out[6] = cbrt(x);
    out[7] = fmod(x * 64, Real(0.75));
}
template __global__ void library_functions(const float*, float*);
template __global__ void library_functions(const double*, double*);

// Eight results for each pair of items.
__global__ void half_pairs(const float2* in, float2* out) {
    half2 x = __float22half2_rn(in[threadIdx.x]), y = __lowhigh2highlow(x);
    out += 4 * threadIdx.x;
    out[0] = __half22float2(__hfma2(x, y, __habs2(x)));
    out[1] = __half22float2(__hgt2(x, y) + __half2half2(__hbeq2(x, y) ? 4 : 2));
    out[2] = __half22float2(h2exp(x));
    out[3] = __bfloat1622float2(__hmax2(__float22bfloat162_rn(in[threadIdx.x]), {0.5f, 0.5f}));
}

// The greater of each two neighbours, twice.
__global__ void vector_registers(const int2* in, int2* out) {
    asm("{ .reg .v2 .s32 pair, other; ld.v2.s32 pair, [%1]; mov.v2.s32 other, pair;"
        "max.s32 pair.x, pair.x, other.g; max.s32 pair.y, pair.y, other.r; st.v2.s32 [%0], pair; }"
        :: "l"(out + threadIdx.x), "l"(in + threadIdx.x) : "memory");
}

// Unoptimised, setting the first field reads the word before anything has written it.
__global__ void bit_fields(const int* in, int* out) {
    struct { unsigned low : 3; int high : 4; } fields;
    fields.low = in[threadIdx.x];
    fields.high = in[threadIdx.x] >> 2;
    out[threadIdx.x] = int(fields.low) * fields.high;
}

// The usual way to make an atomic that the hardware lacks. Its first load races, and may.
__global__ void atomic_product(const int* in, int* out) {
    int seen = *out, assumed;
    do {
        assumed = seen;
        seen = atomicCAS(out, assumed, (assumed + 1) * (in[threadIdx.x] + 1) % 67 - 1);
    } while (seen != assumed);
}

// Each item by way of a bfloat16 and a byte.
__global__ void brain_to_byte(const int* in, int* out) {
    out[threadIdx.x] = static_cast<signed char>(nv_bfloat16(in[threadIdx.x] * -1.5f));
}

// Copies the items after a while.
__global__ void delay(const int* in, int* out) {
    for (long long start = clock64(); clock64() - start < 1000000;) {}
    out[threadIdx.x] = in[threadIdx.x];
}

// Prints the first two items, and asserts that none is negative.
__global__ void print_and_assert(const int* in) {
    int item = in[threadIdx.x];
    if (threadIdx.x < 2) printf("%s %u is %d, or %.1f\n", "item", threadIdx.x, item, item * 1.0);
    assert(item >= 0);
}

// Copies the items unless it has a texture.
__global__ void texture_if_any(const int* in, int* out, cudaTextureObject_t texture) {
    out[threadIdx.x] = texture ? tex1Dfetch<int>(texture, threadIdx.x) : in[threadIdx.x];
}

__global__ void heap(int** out) { *out = new int; }
