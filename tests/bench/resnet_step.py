"""Times a ResNet's training step in gpuhost and in timm on eager PyTorch, in turn, and prints the ratios.

Run it with `scripts/setup.sh bench resnet`.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from step import TUNED_MALLOC, measure

IMAGE_SIZE = 224
STEPS = 6  # Each side gives the median of all but the first.


def time_pytorch(args: argparse.Namespace) -> None:
    """The step of profile_step.lua: the loss of one random batch, its gradients, and SGD with momentum."""
    import timm
    import torch

    torch.set_num_threads(args.threads)
    layout = torch.channels_last if args.layout == "channels_last" else torch.contiguous_format
    model = timm.create_model(args.model, zero_init_last=False).to(memory_format=layout)
    images = torch.randn(args.batch_size, 3, IMAGE_SIZE, IMAGE_SIZE).contiguous(memory_format=layout)
    labels = torch.randint(1000, (args.batch_size,))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    times_ms = []
    for _ in range(STEPS):
        start = time.perf_counter()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        times_ms.append(1000 * (time.perf_counter() - start))
    print(json.dumps({"version": torch.__version__, "metrics": {"step_ms": statistics.median(times_ms[1:])}}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuhost", default=str(Path(__file__).parents[2] / "build" / "gpuhost"))
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--layout", choices=["default", "channels_last"], help="time only PyTorch, in this layout")
    args = parser.parse_args()
    if args.layout:
        return time_pytorch(args)

    shared = f"--model {args.model} --batch-size {args.batch_size} --threads {args.threads}".split()
    ours = [args.gpuhost, "run", "profile_step.lua", *f"-d cpu --format json --warmup {STEPS}".split(), *shared]
    theirs = [sys.executable, __file__, *shared, "--layout"]
    with tempfile.TemporaryDirectory() as runs:
        sides = {
            "gpuhost": (ours, {"GPUHOST_RUNS": runs}),
            "PyTorch, default": ([*theirs, "default"], {}),
            "PyTorch, tuned malloc": ([*theirs, "default"], TUNED_MALLOC),
            "the same, channels_last": ([*theirs, "channels_last"], TUNED_MALLOC),
        }
        times_ms: dict[str, list[float]] = {name: [] for name in sides}
        printed = {}
        for _ in range(args.rounds):
            for name, (command, environment) in sides.items():
                printed[name], _ = measure(command, environment)
                times_ms[name].append(printed[name]["metrics"]["step_ms"])

    run = printed["gpuhost"]["run"]
    print(f"{run['device_model']}, {args.threads} threads; {run['device_details']}")
    print(f"PyTorch {printed['PyTorch, default']['version']}; {args.model}, batch {args.batch_size}, f32\n")
    for name, times in times_ms.items():
        rounds = ", ".join(f"{each:.0f}" for each in times)
        ratio = statistics.median(times) / statistics.median(times_ms["gpuhost"])
        verdict = "" if name == "gpuhost" else f"  gpuhost is {ratio:.2f} times as fast"
        print(f"{name:<24} {statistics.median(times):6.0f} ms ({rounds}){verdict}")
    print("\naim: 1.3 times PyTorch in its default layout")


if __name__ == "__main__":
    main()
