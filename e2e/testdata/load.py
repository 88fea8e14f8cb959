"""Keeps a GPU busy for some seconds: matrix products, and copies both ways over PCIe."""
import sys
import time

import torch

matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
host = [torch.empty(1 << 26, dtype=torch.uint8).pin_memory() for _ in range(2)]
card = [torch.empty(1 << 26, dtype=torch.uint8, device="cuda") for _ in range(2)]
print("running", flush=True)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    for _ in range(20):
        card[0].copy_(host[0], non_blocking=True)
        for _ in range(2):
            matrix @ matrix
        host[1][: 1 << 24].copy_(card[1][: 1 << 24], non_blocking=True)
    torch.cuda.synchronize()
