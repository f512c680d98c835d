"""gpuhost record beside torch.profiler, both with shapes, on the training step of small_operators.py."""

import contextlib
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = [sys.executable, str(Path(__file__).with_name("small_operators.py"))]
RECORD = [str(Path(__file__).parents[2] / "build" / "gpuhost"), "record", "-l", "error"]
PLAIN, PROFILER = [*PROGRAM, "plain"], [*PROGRAM, "profiler"]


def take_turns(commands, starts, turns):
    """For each command and start, the median of each figure. Turns cancel drift, and starts a process's luck."""
    medians = {name: [] for name in commands}
    for _ in range(starts):
        with contextlib.ExitStack() as stack:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
            running = {name: stack.enter_context(subprocess.Popen(words, **pipes)) for name, words in commands.items()}
            figures = {name: [] for name in commands}
            for _ in range(1 + turns):
                for name in random.sample(list(running), len(running)):
                    print(file=running[name].stdin, flush=True)
                    figures[name].append([float(word) for word in running[name].stdout.readline().split()])
        for name, rows in figures.items():
            medians[name].append([statistics.median(column) for column in zip(*rows[1:], strict=True)])
    return medians


def added_time():
    commands = {"plain": PLAIN, "record": [*RECORD, "--no-report", "--", *PLAIN], "profiler": PROFILER}
    medians = take_turns(commands, starts=3, turns=10)
    for index, title in ((1, "with the profiler's stop"), (0, "in the loop alone")):
        plain, ours, theirs = (statistics.median(row[index] for row in medians[name]) * 1e3 for name in commands)
        print(
            f"added to a step of {plain:.2f} ms, {title}: {ours - plain:.2f} ms, "
            f"torch.profiler {theirs - plain:.2f} ms: {(ours - plain) / (theirs - plain):.2f} of it (aim: 0.5)"
        )


def outside_the_window():
    commands = {
        "plain": PLAIN,
        "plain again": PLAIN,
        "--paused": [*RECORD, "--no-report", "--paused", "--", *PLAIN],
        "before --steps": [*RECORD, "--no-report", "--steps", "1000000", "--", *PLAIN],
        "after --steps": [*RECORD, "--no-report", "--steps", "1", "--", *PLAIN],
    }
    medians = take_turns(commands, starts=16, turns=40)
    for name in list(commands)[1:]:
        added = [100 * (ours[0] / plain[0] - 1) for ours, plain in zip(medians[name], medians["plain"], strict=True)]
        error = statistics.stdev(added) / len(added) ** 0.5
        print(f"outside the window, {name}: {statistics.mean(added):+.1f}%, standard error {error:.1f} (aim: under 1)")


def seconds_to_table(words):
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    if "aten::addmm" not in done.stdout + done.stderr:
        sys.exit(f"no table came from {words}")
    return time.perf_counter() - start


def launch_to_table():
    for steps in ("20", "300"):
        commands = [*RECORD, "--", *PLAIN, steps], [*PROFILER, steps]
        rounds = [[seconds_to_table(words) for words in commands] for _ in range(3)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"launch to table, {steps} steps: {ours:.1f} s, torch.profiler {theirs:.1f} s: "
            f"{theirs / ours:.1f} times as fast (aim: 10)"
        )


if __name__ == "__main__":
    added_time()
    outside_the_window()
    launch_to_table()
