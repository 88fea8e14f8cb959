"""Runs one kind of job on a GPU for some seconds: jobs.py KIND SECONDS."""
import os
import random
import sys
import time

import torch

kind, seconds = sys.argv[1], float(sys.argv[2])
matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
buffers = [torch.empty(1 << 30, dtype=torch.uint8, device="cuda") for _ in range(2)]


def multiply(duration):
    end = time.monotonic() + duration
    while time.monotonic() < end:
        for _ in range(4):
            matrix @ matrix
        torch.cuda.synchronize()


def copy():
    for _ in range(100):
        buffers[0].copy_(buffers[1])


def burst(work, wait):
    multiply(work)
    time.sleep(wait * random.uniform(0.75, 1.25))


step = {
    "compute": lambda: multiply(0.5),
    "memory": copy,
    "starved": lambda: burst(0.1, 0.4),
    "light": lambda: burst(0.02, 0.1),
    # One thread spins for about a second, as a collective does for a dead peer.
    "hung": lambda: torch.cuda._sleep(2_000_000_000),
    "idle": lambda: time.sleep(0.5),
}[kind]
torch.cuda.synchronize()
end = time.monotonic() + seconds
while time.monotonic() < end:
    step()
    torch.cuda.synchronize()
os._exit(0)
