"""Triton's interpreter, the peer of sim/add. It runs on the CPU."""

import json
import os
import sys
import time

# Triton reads this when it is imported.
os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl

LEN = int(sys.argv[1])
BLOCK = 1024


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out + i, tl.load(x + i, inside) + tl.load(y + i, inside), inside)


x, y, out = torch.randn(LEN), torch.randn(LEN), torch.full((LEN,), float("nan"))


def sample():
    start = time.perf_counter()
    add[(triton.cdiv(LEN, BLOCK),)](x, y, out, LEN, BLOCK)
    return (time.perf_counter() - start) * 1e6


sample()
assert torch.equal(out, x + y), "triton gives a wrong result"

print("ready", flush=True)
for _ in sys.stdin:
    print(json.dumps([sample()]), flush=True)
