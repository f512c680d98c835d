"""What recording and tiny operators cost in gpuhost and in its peers, each in turn.

Needs nsys in GPUHOST_NSYS, the build's target nvtx_program, and PyTorch in the Python that runs it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

LOOPS = str(Path(__file__).resolve().with_name("loops.lua"))
MILLION = 10**6
TORCH_ADD = """
import time, torch
a, b = torch.ones(4), torch.ones(4)
def hundred_adds():
    for _ in range(100):
        a + b
started = time.perf_counter_ns()
for _ in range(10_000):
    hundred_adds()
print((time.perf_counter_ns() - started) / 1e6)
"""

Figures = dict[str, float]


def run(command: list[str]) -> tuple[str, Figures]:
    """What the command prints, with its time and peak resident size."""
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read().decode()}")
    return printed, {"seconds": time.perf_counter() - started, "MB": usage.ru_maxrss * 1024 / 1e6}


def in_turn(rounds: int, *sides: Callable[[], Figures]) -> list[Figures]:
    """Each side's medians."""
    taken = [[side() for side in sides] for _ in range(rounds)]
    return [{key: statistics.median(f[key] for f in side) for key in side[0]} for side in zip(*taken, strict=True)]


def our_loop(build: Path, loop: str, count: int) -> Figures:
    options = f"--loop {loop} --count {count} --device cpu --by range --format json --output run.sqlite --force"
    printed, cost = run([str(build / "gpuhost"), "run", LOOPS, *options.split()])
    report = json.loads(printed)
    if loop != "add" and (report["totals"]["range_count"], report["totals"]["dropped"]) != (count, 0):
        sys.exit(f"ranges were lost: {report['totals']}")
    return report["metrics"] | cost


def recorded_pairs(build: Path, count: int) -> Figures:
    record = [str(build / "gpuhost"), "record", "--no-report", "--force", "--output", "run.sqlite", "--"]
    return run([*record, str(build / "tests" / "real_cuda" / "nvtx_program"), "pairs", str(count)])[1]


def nsys_ranges(build: Path) -> Figures:
    nsys, program = os.environ["GPUHOST_NSYS"], str(build / "tests" / "real_cuda" / "nvtx_program")
    profile = "profile -t nvtx --sample=none --cpuctxsw=none -f true -o theirs"
    steps = [
        run([nsys, *profile.split(), program, "pairs", str(MILLION)]),
        run([nsys, "export", "-t", "sqlite", "-f", "true", "-o", "theirs.sqlite", "theirs.nsys-rep"]),
        run([nsys, "stats", "-q", "-f", "csv", "-r", "nvtx_sum", "theirs.sqlite"]),
    ]
    if f",{MILLION}," not in steps[2][0]:
        sys.exit(f"nsys lost ranges:\n{steps[2][0]}")
    thread_ns, wall_ns = next(line for line in steps[0][0].splitlines() if line[:1].isdigit()).split()
    return {"thread_ns": float(thread_ns), "wall_ns": float(wall_ns), "seconds": sum(s[1]["seconds"] for s in steps)}


def show(what: str, ours: float, theirs: float, aim: str) -> None:
    print(f"{what:<44}{ours:>10.3g}{theirs:>10.4g}{ours / theirs:>8.3f}  {aim}")


def show_tenfold(what: str, ten_million: Figures, million: Figures) -> None:
    show(f"ten million {what} against one, s", ten_million["seconds"], million["seconds"], "10")
    show("the same, peak MB", ten_million["MB"], million["MB"], "1, and under 100 MB")


def compare(build: Path, rounds: int) -> None:
    print(f"{'':<44}{'gpuhost':>10}{'peer':>10}{'ratio':>8}  aim")
    pushed, called, nsys = in_turn(
        rounds,
        lambda: our_loop(build, "push", MILLION),
        lambda: our_loop(build, "range", MILLION),
        lambda: nsys_ranges(build),
    )
    show("push and pop, ns of the thread's CPU time", pushed["thread_ns"], nsys["thread_ns"], "0.2")
    show("gh.range, the same", called["thread_ns"], nsys["thread_ns"], "0.2")
    show("push and pop, ns with waits for the writer", pushed["wall_ns"], nsys["wall_ns"], "")
    show("a million ranges, launch to table, s", pushed["seconds"], nsys["seconds"], "0.1")
    show_tenfold("ranges", our_loop(build, "push", 10 * MILLION), pushed)

    ours, torch = in_turn(
        rounds,
        lambda: our_loop(build, "add", MILLION),
        lambda: {"wall_ns": float(run([sys.executable, "-c", TORCH_ADD])[0])},
    )
    show("add of 4 elements, ns", ours["wall_ns"], torch["wall_ns"], "0.5")
    show_tenfold("adds", our_loop(build, "add", 10 * MILLION), ours)
    show_tenfold("NVTX pairs", recorded_pairs(build, 10 * MILLION), recorded_pairs(build, MILLION))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    build = args.build.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        compare(build, args.rounds)


if __name__ == "__main__":
    main()
