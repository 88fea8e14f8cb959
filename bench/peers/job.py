"""For each line "KIND SECONDS", runs that job so long and prints its steps a second."""
import sys
import time

import torch

matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
speck = torch.zeros(16, device="cuda")


def launch():
    for _ in range(1000):
        speck.add_(1)


def compute():
    for _ in range(4):
        matrix @ matrix


for line in sys.stdin:
    kind, seconds = line.split()
    step, steps, start = {"launch": launch, "compute": compute}[kind], 0, time.perf_counter()
    while time.perf_counter() - start < float(seconds):
        step()
        torch.cuda.synchronize()
        steps += 1
    print(steps / (time.perf_counter() - start), flush=True)
