"""Triton kernels. `compile.py` compiles each for the signature that it is marked with."""

import triton
import triton.language as tl

from compile import signature


@signature(x="*fp32", y="*fp32", out="*fp32", n="i32", BLOCK=512)
@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@signature(x="*fp32", out="*fp32", width="i32", BLOCK=1024)
@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), column < width)


@signature(x="*fp16", gain="*fp32", bias="*fp32", out="*fp32", width="i32", BLOCK=256)
@triton.jit
def layer_norm(x, gain, bias, out, width, BLOCK: tl.constexpr):
    x += tl.program_id(0) * width
    out += tl.program_id(0) * width
    sums = tl.zeros([BLOCK], tl.float32)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        part = tl.load(x + at, at < width, other=0.0).to(tl.float32)
        sums += part
        squares += part * part
    mean = tl.sum(sums) / width
    scale = tl.rsqrt(tl.sum(squares) / width - mean * mean + 1e-5)
    for start in range(0, width, BLOCK):
        at = start + tl.arange(0, BLOCK)
        inside = at < width
        normal = (tl.load(x + at, inside).to(tl.float32) - mean) * scale
        tl.store(out + at, normal * tl.load(gain + at, inside) + tl.load(bias + at, inside), inside)


@signature(x="*i32", out="*i32", BLOCK=1024)
@triton.jit
def running_sum(x, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


@signature(x="*i32", out="*i32", BLOCK=256)
@triton.jit
def sort(x, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.sort(tl.load(x + at)))


@signature(x="*i32", counts="*i32", BLOCK=512, BINS=64)
@triton.jit
def histogram(x, counts, BLOCK: tl.constexpr, BINS: tl.constexpr):
    part = tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.atomic_add(counts + tl.arange(0, BINS), tl.histogram(part, BINS), sem="relaxed")


@signature(x="*fp32", out="*fp32", n="i32", TILE=32)
@triton.jit
def transpose(x, out, n, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    tile = tl.load(x + rows[:, None] * n + columns[None, :])
    tl.store(out + columns[:, None] * n + rows[None, :], tl.trans(tile))


@signature(x="*bf16", total="*bf16", BLOCK=1024)
@triton.jit
def clamped_sum(x, total, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    part = tl.clamp(tl.load(x + tl.program_id(0) * BLOCK + at).to(tl.float32), -20.0, 20.0)
    tl.atomic_add(total + at, part.to(tl.bfloat16), sem="relaxed")


@signature(x="*i32", lock="*i32", total="*i32", BLOCK=128)
@triton.jit
def locked_sum(x, lock, total, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    part = tl.load(x + tl.program_id(0) * BLOCK + at)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + at, tl.load(total + at) + part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@signature(x="*i32", total="*i32", BLOCK=128)
@triton.jit
def unlocked_sum(x, total, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    part = tl.load(x + tl.program_id(0) * BLOCK + at)
    tl.store(total + at, tl.load(total + at) + part)  # races


@signature(a="*fp16", b="*fp16", c="*fp32", n="i32:16", k="i32:16", TILE=64, STEP=32)
@triton.jit
def product(a, b, c, n, k, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    sums = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * k + inner[None, :])
        right = tl.load(b + columns[None, :] * k + inner[:, None])
        sums = tl.dot(left, right, sums)
    tl.store(c + rows[:, None] * n + columns[None, :], sums)


@signature(
    a="tensordesc<fp16[64,64]>", b="tensordesc<fp16[64,64]>", c="tensordesc<fp32[64,64]>", k="i32"
)
@triton.jit
def tma_product(a, b, c, k):
    row, column = tl.program_id(0) * 64, tl.program_id(1) * 64
    sums = tl.zeros([64, 64], tl.float32)
    for start in range(0, k, 64):
        sums = tl.dot(a.load([row, start]), b.load([column, start]).T, sums)
    c.store([row, column], sums)


@signature(x="*fp32", out="*fp32", rows="i32", columns="i32:16")
@triton.jit
def tma_double(x, out, rows, columns):
    """Makes its tensor maps on the device."""
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [16, 32])
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [16, 32])
    corner = [tl.program_id(0) * 16, tl.program_id(1) * 32]
    target.store(corner, source.load(corner) * 2)


@signature(q="*fp16", k="*fp16", v="*fp16", out="*fp32", TILE=64, DEPTH=64)
@triton.jit
def attention(q, k, v, out, TILE: tl.constexpr, DEPTH: tl.constexpr):
    """Causal, with the softmax taken a tile at a time."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    depth = tl.arange(0, DEPTH)
    queries = tl.load(q + rows[:, None] * DEPTH + depth[None, :])
    peak = tl.full([TILE], -float("inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    sums = tl.zeros([TILE, DEPTH], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        others = start + tl.arange(0, TILE)
        at = others[:, None] * DEPTH + depth[None, :]
        scores = tl.dot(queries, tl.load(k + at).T) * DEPTH**-0.5
        scores = tl.where(others[None, :] <= rows[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.float16), tl.load(v + at), sums * decay[:, None])
        peak = new_peak
    tl.store(out + rows[:, None] * DEPTH + depth[None, :], sums / total[:, None])
