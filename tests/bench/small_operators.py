"""small_operators.py plain|profiler [STEPS]: trains a deep, tiny model, for record_torch.py.

With STEPS it runs so many, and under torch.profiler prints the table. Without, it runs a turn for each line of its
input, and prints the seconds for a step: in the loop alone, and with the profiler's start and stop.
"""

import contextlib
import sys
import time

import torch

LAYERS, TURN_STEPS = 32, 20

torch.set_num_threads(1)
model = torch.nn.Sequential(*(part for _ in range(LAYERS) for part in (torch.nn.Linear(8, 8), torch.nn.Tanh())))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
inputs = torch.ones(4, 8)


def train(steps):
    for _ in range(steps):
        model(inputs).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def profiler():
    if sys.argv[1] == "plain":
        return contextlib.nullcontext()
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True)


def turn():
    before = time.perf_counter()
    with profiler():
        start = time.perf_counter()
        train(TURN_STEPS)
        loop = time.perf_counter() - start
    return loop / TURN_STEPS, (time.perf_counter() - before) / TURN_STEPS


if len(sys.argv) > 2:
    with profiler() as profile:
        train(int(sys.argv[2]))
    if profile:
        print(profile.key_averages().table(row_limit=20))
else:
    for _ in sys.stdin:
        print(*turn(), flush=True)
