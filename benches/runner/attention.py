# The source of the peer `cudnn`, after a line that sets `folder`, `rows`, `causal` and `shapes`.
# It makes our inputs from their periods, and leaves some rows of its result in the folder.
import math
from pathlib import Path

from torch.nn.attention import SDPBackend, sdpa_kernel

periods = torch.frombuffer(bytearray(Path(folder, "in").read_bytes()), dtype=torch.bfloat16)
q, k, v = (
    period.repeat(math.prod(shape) // len(period) + 1)[: math.prod(shape)].view(shape)
    for period, shape in zip(periods.cuda().chunk(3), shapes)
)


def run():
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        grouped = q.shape[1] != k.shape[1]
        return F.scaled_dot_product_attention(q, k, v, is_causal=bool(causal), enable_gqa=grouped)


result = run().flatten(0, 2)[rows].view(torch.uint8)
Path(folder, "out").write_bytes(bytes(result.flatten().tolist()))
