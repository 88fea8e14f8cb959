"""Prints PyTorch's copy bandwidth and cuBLAS's sustained FP16 rate, as JSON."""
import json

import torch


def seconds_each(work, count):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(count):
        work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / count


source = torch.randn(1 << 29, device="cuda")
target = torch.empty_like(source)
copy = min(seconds_each(lambda: target.copy_(source), 20) for _ in range(5))

size = 8192
left, right = (torch.randn(size, size, device="cuda", dtype=torch.float16) for _ in range(2))
seconds_each(lambda: left @ right, 10)
product = seconds_each(lambda: left @ right, 1800)  # about as long as rdcd's load

print(json.dumps({"memory_bandwidth": 2 * source.nbytes / copy, "matrix_rate": 2 * size**3 / product}))
