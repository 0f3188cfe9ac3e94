"""The PyTorch and Triton peers of launch/steady, timed as steady.rs times ours."""

import json
import sys
import time

import torch
import triton
import triton.language as tl

LEN, LAUNCHES, SAMPLES_PER_ROUND = map(int, sys.argv[1:])
BLOCK = 256


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out + i, tl.load(x + i, inside) + tl.load(y + i, inside), inside)


x, y, out = (torch.randn(LEN, device="cuda") for _ in range(3))
grid = (triton.cdiv(LEN, BLOCK),)
peers = {
    "torch": lambda: torch.add(x, y, out=out),
    "triton": lambda: add[grid](x, y, out, LEN, BLOCK),
}


def sample(launch):
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    elapsed = time.perf_counter() - start
    torch.cuda.synchronize()
    return elapsed * 1e6 / LAUNCHES


for name, launch in peers.items():
    out.fill_(float("nan"))
    launch()
    assert torch.equal(out.cpu(), x.cpu() + y.cpu()), f"{name} gives a wrong result"

print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps([sample(peers[line.strip()]) for _ in range(SAMPLES_PER_ROUND)]), flush=True)
