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
import sys, time, torch
a, b = torch.ones(4, requires_grad=sys.argv[1] == "taped"), torch.ones(4)
def hundred_adds():
    for _ in range(100):
        a + b
started = time.perf_counter_ns()
for _ in range(10_000):
    hundred_adds()
print((time.perf_counter_ns() - started) / 1e6)
"""

Figures = dict[str, float]


def run(command: list[str], typed: str | None = None) -> tuple[str, Figures]:
    """What the command prints, with its time and peak resident size. `typed` is a file for its input."""
    os.sync()  # No side waits for the disk to take what another has written.
    with tempfile.TemporaryFile() as log, open(typed or os.devnull) as stdin:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=log, text=True)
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


def our_loop(build: Path, loop: str, count: int, *more: str) -> Figures:
    options = f"--loop {loop} --count {count} --device cpu --by range --format json --output run.sqlite"
    Path("run.sqlite").unlink(missing_ok=True)
    printed, cost = run([str(build / "gpuhost"), "run", LOOPS, *options.split(), *more])
    report = json.loads(printed)
    counted = {"push": "range_count", "range": "range_count", "traced": "op_count"}.get(loop)
    if counted and (report["totals"][counted], report["totals"]["dropped"]) != (count, 0):
        sys.exit(f"events were lost: {report['totals']}")
    return report["metrics"] | cost


def torch_adds(kind: str) -> Figures:
    return {"wall_ns": float(run([sys.executable, "-c", TORCH_ADD, kind])[0])}


def recorded_pairs(build: Path, count: int) -> Figures:
    record = [str(build / "gpuhost"), "record", "--no-report", "--force", "--output", "run.sqlite", "--"]
    return run([*record, str(build / "tests" / "real_cuda" / "nvtx_program"), "pairs", str(count)])[1]


def nsys_profile(build: Path, count: int) -> Figures:
    for earlier in Path().glob("theirs.*"):
        earlier.unlink()
    profile = "profile -t nvtx --sample=none --cpuctxsw=none -o theirs"
    program = str(build / "tests" / "real_cuda" / "nvtx_program")
    printed, cost = run([os.environ["GPUHOST_NSYS"], *profile.split(), program, "pairs", str(count)])
    wall_ns = next(line for line in printed.splitlines() if line[:1].isdigit()).split()[1]
    return {"wall_ns": float(wall_ns), "seconds": cost["seconds"]}


def nsys_table(build: Path) -> Figures:
    nsys, profiled = os.environ["GPUHOST_NSYS"], nsys_profile(build, MILLION)
    _, exported = run([nsys, "export", "-t", "sqlite", "-o", "theirs.sqlite", "theirs.nsys-rep"])
    table, printed = run([nsys, "stats", "-q", "-f", "csv", "-r", "nvtx_sum", "theirs.sqlite"])
    if f",{MILLION}," not in table:
        sys.exit(f"nsys lost ranges:\n{table}")
    return {"seconds": profiled["seconds"] + exported["seconds"] + printed["seconds"]}


def show(what: str, ours: float, theirs: float, aim: str) -> None:
    print(f"{what:<48}{ours:>10.4g}{theirs:>10.4g}{ours / theirs:>8.3f}  {aim}", flush=True)


def show_tenfold(what: str, ten_million: Figures, million: Figures) -> None:
    show(f"ten million {what} against one, s", ten_million["seconds"], million["seconds"], "10")
    show("the same, peak MB", ten_million["MB"], million["MB"], "1, and under 100 MB")


def compare_ranges(build: Path, rounds: int) -> None:
    pushed, called, nsys = in_turn(
        min(rounds, 3),  # nsys takes a minute for each.
        lambda: our_loop(build, "push", 10 * MILLION),
        lambda: our_loop(build, "range", 10 * MILLION),
        lambda: nsys_profile(build, 10 * MILLION),
    )
    show("push and pop, ten million, ns by the clock", pushed["wall_ns"], nsys["wall_ns"], "0.25")
    show("gh.range, the same", called["wall_ns"], nsys["wall_ns"], "0.25")
    million, nsys = in_turn(rounds, lambda: our_loop(build, "push", MILLION), lambda: nsys_table(build))
    show("a million ranges, launch to table, s", million["seconds"], nsys["seconds"], "0.05")
    show_tenfold("ranges", pushed, million)
    show_tenfold("NVTX pairs", recorded_pairs(build, 10 * MILLION), recorded_pairs(build, MILLION))


def compare_adds(build: Path, rounds: int) -> None:
    taped, torch_taped, traced, in_place, plain, torch = in_turn(
        rounds,
        lambda: our_loop(build, "taped", MILLION),
        lambda: torch_adds("taped"),
        lambda: our_loop(build, "traced", MILLION),
        lambda: our_loop(build, "in-place", MILLION),
        lambda: our_loop(build, "add", MILLION),
        lambda: torch_adds("plain"),
    )
    show("add that needs a gradient, ns by the clock", taped["wall_ns"], torch_taped["wall_ns"], "0.75")
    show("add, traced, beside PyTorch's untraced add", traced["wall_ns"], torch["wall_ns"], "0.75")
    show("add in place, untraced, beside the same", in_place["wall_ns"], torch["wall_ns"], "0.75")
    show("add, untraced, beside the same", plain["wall_ns"], torch["wall_ns"], "0.5")
    for kind in ("lua", "native"):
        with_stacks = our_loop(build, "traced", MILLION // 5, "--stacks", kind)
        show(f"add with --stacks {kind}, beside one without", with_stacks["wall_ns"], traced["wall_ns"], "")
    show_tenfold("taped adds", our_loop(build, "taped", 10 * MILLION), taped)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    build = args.build.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        print(f"{'':<48}{'gpuhost':>10}{'peer':>10}{'ratio':>8}  aim")
        compare_adds(build, 2 * args.rounds + 1)  # They are short, and vary most.
        compare_ranges(build, args.rounds)


if __name__ == "__main__":
    main()
