"""Two exported kernels as PyTorch custom ops."""

import functools
from pathlib import Path
from typing import Optional

import torch
from torch import Tensor

from exported import Kernel


@functools.cache
def kernel(name, device):
    return Kernel(Path(__file__).parent / "ptx" / f"{name}.ptx", device)


@torch.library.custom_op("example::normed_embedding", mutates_args=(), device_types="cuda")
def normed_embedding(table: Tensor, ids: Tensor, weight: Optional[Tensor], epsilon: float) -> Tensor:
    out = table.new_empty(ids.numel(), table.shape[1])
    kernel("normed_embedding", table.device).launch([ids.numel()], table, ids, weight, epsilon, out)
    return out


@normed_embedding.register_fake
def _(table, ids, weight, epsilon):
    return table.new_empty(ids.numel(), table.shape[1])


@torch.library.custom_op("example::transpose", mutates_args=(), device_types="cuda")
def transpose(x: Tensor) -> Tensor:
    rows, columns = x.shape
    out = x.new_empty(columns, rows)
    loaded = kernel("transpose", x.device)
    height, width = loaded.needs["parameters"][0]["tile"]["shape"]
    loaded.launch([-(-columns // width), -(-rows // height)], x, out)
    return out


@transpose.register_fake
def _(x):
    return x.new_empty(x.shape[1], x.shape[0])
