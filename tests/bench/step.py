"""Times a whole nanochat step in gpuhost and in eager and compiled PyTorch, in turn, and prints the ratios.

Run it with `scripts/setup.sh bench`. Memory is each process's peak resident size.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import earlier_build

SLOW_MS = 20_000  # A side that is slower gets one round: PyTorch's bf16, on a processor without it.
# Without these, glibc returns every large tensor to the system, and PyTorch spends its time on page faults.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def measure(command: list[str], environment: dict[str, str]) -> tuple[dict, float]:
    """The JSON that the command prints, and its peak resident size in MiB."""
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(command, env={**os.environ, **environment}, stdout=subprocess.PIPE, stderr=log)
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read().decode()}")
    return json.loads(printed), usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuhost", default=str(Path(__file__).parents[2] / "build" / "gpuhost"))
    parser.add_argument("--before", metavar="COMMIT", help="also time that commit's step, in f32 and bf16")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()

    shared = f"--depth 6 --batch-size 2 --seq-len 512 --warmup 6 --threads {args.threads}".split()
    ours = [args.gpuhost, "run", "profile_step.lua", "--device", "cpu", "--format", "json", *shared]
    theirs = [sys.executable, str(Path(__file__).with_name("torch_step.py")), *shared]
    with tempfile.TemporaryDirectory() as runs:
        sides = {
            "gpuhost": (ours, {"GPUHOST_RUNS": runs}),
            "PyTorch, tuned malloc": (theirs, TUNED_MALLOC),
            "the same, fused AdamW": ([*theirs, "--fused-adamw"], TUNED_MALLOC),
            "PyTorch, default": (theirs, {}),
            "torch.compile": ([*theirs, "--compile"], TUNED_MALLOC),
        }
        if "bf16" in Path("/proc/cpuinfo").read_text():  # Without such instructions, nobody trains in bf16.
            sides["gpuhost, bf16"] = ([*ours, "--dtype", "bf16"], {"GPUHOST_RUNS": runs})
            sides["torch.compile, bf16"] = ([*theirs, "--compile", "--dtype", "bf16", "--warmup", "2"], TUNED_MALLOC)
        if args.before:
            sides["gpuhost, bf16"] = ([*ours, "--dtype", "bf16"], {"GPUHOST_RUNS": runs})
            earlier = str(earlier_build.build(args.before))
            for name in ("gpuhost", "gpuhost, bf16"):
                sides[name.replace("gpuhost", "before")] = ([earlier, *sides[name][0][1:]], sides[name][1])
        times_ms = {name: [] for name in sides}
        peaks_mib = {name: [] for name in sides}
        printed = {}
        for _ in range(args.rounds):
            for name, (command, environment) in sides.items():
                if times_ms[name] and times_ms[name][0] > SLOW_MS:
                    continue
                printed[name], peak_mib = measure(command, environment)
                times_ms[name].append(printed[name]["metrics"]["step_ms"])
                peaks_mib[name].append(peak_mib)

    run = printed["gpuhost"]["run"]
    print(f"{run['device_model']}, {args.threads} threads; {run['device_details']}")
    print(f"PyTorch {printed['PyTorch, default']['version']}; depth 6, batch 2, 512 tokens\n")
    step_ms = {name: statistics.median(times) for name, times in times_ms.items()}
    peak_mib = {name: statistics.median(peaks) for name, peaks in peaks_mib.items()}
    for name in sides:
        rounds = ", ".join(f"{time:.0f}" for time in times_ms[name])
        print(f"{name:<22} {step_ms[name]:6.0f} ms ({rounds})  {peak_mib[name]:5.0f} MiB")
    eager, fused = (step_ms[name] / step_ms["gpuhost"] for name in ("PyTorch, tuned malloc", "the same, fused AdamW"))
    print(f"\nspeed:  {eager:.2f} times tuned PyTorch's (aim: 2); {fused:.2f} times if its AdamW is fused")
    for name in filter(lambda name: name.startswith(("torch.compile", "before")), sides):
        own = "gpuhost, bf16" if name.endswith("bf16") else "gpuhost"
        print(f"        {step_ms[name] / step_ms[own]:.2f} times {name} (aim: 1)")
    print(f"memory: {peak_mib['gpuhost'] / peak_mib['PyTorch, default']:.0%} of default PyTorch's (aim: 75%)")


if __name__ == "__main__":
    main()
