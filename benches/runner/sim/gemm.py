"""Triton's interpreter, the peer of sim/gemm. It runs on the CPU."""

import json
import os
import sys
import time

# Triton reads this when it is imported.
os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl

M, N, K = map(int, sys.argv[1].split("x"))
# Our tiles. Smaller ones make the interpreter slower.
ROWS, COLUMNS, DEPTH = 128, 256, 64


@triton.jit
def multiply(a, b, c, m, n, k: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        along = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + along[None, :], (rows < m) & (along[None, :] < k), 0.0)
        right = tl.load(b + columns * k + along[:, None], (columns < n) & (along[:, None] < k), 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums.to(tl.float16), (rows < m) & (columns < n))


# The interpreter cannot multiply bf16.
a, b = torch.randn(M, K).half(), torch.randn(N, K).half()
c = torch.full((M, N), float("nan")).half()


def sample():
    start = time.perf_counter()
    multiply[triton.cdiv(M, ROWS), triton.cdiv(N, COLUMNS)](a, b, c, M, N, K, ROWS, COLUMNS, DEPTH)
    return (time.perf_counter() - start) * 1e6


sample()
assert torch.allclose(c.float(), a.float() @ b.float().T, 2e-3, 2e-3), "triton gives a wrong result"

print("ready", flush=True)
for _ in sys.stdin:
    taken = sample()
    # The threads of NumPy's BLAS spin for 0.2 s after a product, and would slow the next turn.
    time.sleep(0.3)
    print(json.dumps([taken]), flush=True)
