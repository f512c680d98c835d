"""Answers each line of its input with a call of a model: on the main thread, or on a worker for "worker"."""

import sys
from concurrent.futures import ThreadPoolExecutor

import torch

model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())


def answer():
    with torch.no_grad():
        model(torch.ones(4))
    return torch.autograd._profiler_enabled()


with ThreadPoolExecutor(1) as worker:
    print("ready", flush=True)
    for line in sys.stdin:
        is_profiled = worker.submit(answer).result() if line.strip() == "worker" else answer()
        print("profiled" if is_profiled else "plain", flush=True)
