"""Times PyTorch for every row of a run, as `GpuTimer` times ours.

Each line of input is a JSON pair: the name of a peer, and Python that defines `run()`.
If that sets `folder` and `picked`, those elements of the result are left in the folder.
"""

import ctypes
import fcntl
import json
import math
import os
import sys
import tempfile
import traceback
from pathlib import Path

# Several of these processes run at once, so none needs a pool of compilers.
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

import torch
import triton
import triton.language as tl
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch.nn.attention import SDPBackend, sdpa_kernel

FLUSH_BYTES, SAMPLES, RUNNER = map(int, sys.argv[1:])
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn}
HEAD_START_CYCLES = 600_000

driver = ctypes.CDLL("libcuda.so.1")
flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device="cuda")
events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(SAMPLES)]


def one_at_a_time(tune):
    """Two autotuners at once would mislead each other, to the peer's cost."""

    def locked(*arguments, **options):
        with open(f"{tempfile.gettempdir()}/ptx-bench-{RUNNER}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return tune(*arguments, **options)

    return locked


CachingAutotuner.benchmark_all_configs = one_at_a_time(CachingAutotuner.benchmark_all_configs)


def normal(dtype, *shape):
    return torch.randn(shape, dtype=DTYPES[dtype], device="cuda")


def shared(index, dtype, *shape):
    """One of our inputs, from the period of it that the runner has put in `folder`."""
    period = bytearray(Path(scope["folder"], str(index)).read_bytes())
    size = math.prod(shape) * DTYPES[dtype].itemsize
    repeated = torch.frombuffer(period, dtype=torch.uint8).cuda().repeat(size // len(period) + 1)
    return repeated[:size].view(DTYPES[dtype]).view(shape).clone()


def cudnn_attention(q, k, v, causal):
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        grouped = q.shape[1] != k.shape[1]
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped)


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8, 16, 32)], ["WIDTH"])
@triton.jit
def softmax_rows(x, y, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.program_id(0).to(tl.int64) * WIDTH + columns
    values = tl.load(x + row, columns < WIDTH, -float("inf")).to(tl.float32)
    peak = tl.max(values)
    total = tl.sum(tl.exp(values - peak))
    for start in range(BLOCK, WIDTH, BLOCK):
        more = tl.load(x + row + start, start + columns < WIDTH, -float("inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(more))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(more - higher))
        peak = higher
    tl.store(y + row, tl.exp(values - peak) / total, columns < WIDTH)
    for start in range(BLOCK, WIDTH, BLOCK):
        more = tl.load(x + row + start, start + columns < WIDTH).to(tl.float32)
        tl.store(y + row + start, tl.exp(more - peak) / total, start + columns < WIDTH)


def triton_softmax(x):
    y = torch.empty_like(x)
    rows, width = x.shape
    softmax_rows[(rows,)](x, y, width, min(triton.next_power_of_2(width), 32768))
    return y


PRODUCT_TILINGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=warps, num_stages=stages)
    for rows, columns, warps in ((128, 256, 8), (256, 128, 8), (128, 128, 4))
    for depth, stages in ((64, 3), (32, 4))
]


@triton.autotune(PRODUCT_TILINGS, ["M", "N", "K"])
@triton.jit
def product_tiles(a, b, c, M, N, K: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    per_band = 8 * tl.cdiv(N, COLUMNS)
    first, within = tl.program_id(0) // per_band * 8, tl.program_id(0) % per_band
    height = min(tl.cdiv(M, ROWS) - first, 8)
    rows = (first + within % height) * ROWS + tl.arange(0, ROWS)
    columns = within // height * COLUMNS + tl.arange(0, COLUMNS)
    along = tl.arange(0, DEPTH)
    left, right = a + (rows % M)[:, None] * K + along, b + (columns % N) * K + along[:, None]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, K, DEPTH):
        is_inside = (K % DEPTH == 0) | (start + along < K)
        sums = tl.dot(tl.load(left + start, is_inside, 0), tl.load(right + start, is_inside[:, None], 0), sums)
    tl.store(c + rows[:, None] * N + columns, sums, (rows < M)[:, None] & (columns < N))


def triton_product(a, b):
    """`a` times the transpose of `b`, with mma.sync."""
    (m, k), n = a.shape, len(b)
    c = a.new_empty(m, n)
    os.environ["DISABLE_MMA_V3"] = "1"
    product_tiles[lambda it: (triton.cdiv(m, it["ROWS"]) * triton.cdiv(n, it["COLUMNS"]),)](a, b, c, m, n, k)
    del os.environ["DISABLE_MMA_V3"]
    return c


@triton.jit
def saxpy(a, x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def first_launch(kernel, blocks, *arguments, **options):
    """Compiles the kernel again, as if no cache had it."""
    os.environ["TRITON_ALWAYS_COMPILE"] = "1"
    triton.jit(kernel.fn)[(blocks,)](*arguments, **options)
    del os.environ["TRITON_ALWAYS_COMPILE"]


scope = {}


def define(source):
    # The last row's tensors are in a cycle with its functions, which would keep them for long.
    scope.clear()
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    scope.update(globals(), F=torch.nn.functional)
    exec(source, scope)
    run = scope["run"]
    return {"torch": run, "cublas": run, "cudnn": run, "triton": lambda: triton_softmax(scope["x"])}


def time_round(run):
    for start, end in events:
        # Compiled kernels ask the L2 cache to keep some inputs, which would outlast the flush.
        torch.cuda.synchronize()
        assert driver.cuCtxResetPersistingL2Cache() == 0
        # Python gets ahead of the GPU, so that its cost of launching is not timed.
        torch.cuda._sleep(HEAD_START_CYCLES)
        flush.zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1e3 for start, end in events]


print("ready", flush=True)
defined, peers = None, {}
for line in sys.stdin:
    name, source = json.loads(line)
    try:
        if source != defined:
            defined, peers = None, {}
            defined, peers = source, define(source)
        if name not in peers:
            torch.compiler.reset()
            peers[name] = torch.compile(peers["torch"], dynamic=False)
        if "picked" in scope:
            result = peers[name]().flatten()[scope.pop("picked")]
            Path(scope["folder"], "picked").write_bytes(bytes(result.view(torch.uint8).tolist()))
        samples = time_round(peers[name])
    except Exception:  # The later rows still need this process.
        traceback.print_exc()
        samples = None
    print(json.dumps(samples), flush=True)
