"""Times a table of 200,000 operators: a whole `gpuhost report`, and torch.profiler's key_averages, in turn."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

OPERATORS, ROUNDS = 200_000, 3
NAMES = ["add", "mul", "exp", "neg"]
SCRIPT = f"""
local gh = require("gpuhost")
local x = gh.ones({{ 4 }})
local function work()
  x:add(x) x:mul(x) x:exp() x:neg()
end
gh.trace.start()
for _ = 1, {OPERATORS // len(NAMES)} do gh.scope(work) end
gh.trace.stop()
"""


def processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], dict[str, int]]) -> tuple[float, float]:
    """Wall and processor seconds of `work`, which returns each operator's count of calls."""
    wall, processor = time.perf_counter(), processor_seconds()
    calls = work()
    seconds = time.perf_counter() - wall, processor_seconds() - processor
    if calls != dict.fromkeys(NAMES, OPERATORS // len(NAMES)):
        sys.exit(f"the table has the wrong calls: {calls}")
    return seconds


def time_ours(gpuhost: str, run: Path) -> tuple[float, float]:
    def table() -> dict[str, int]:
        printed = subprocess.check_output([gpuhost, "report", run, "--format", "json"])
        return {row["name"]: row["calls"] for row in json.loads(printed)["rows"]}

    return timed(table)


def time_theirs() -> tuple[float, float]:
    """A profiler keeps its parsed events, so each round records anew. Only the table is timed."""
    x = torch.ones(4)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        for _ in range(OPERATORS // len(NAMES)):
            x.add(x), x.mul(x), x.exp(), x.neg()

    def table() -> dict[str, int]:
        averages = profiler.key_averages()
        averages.table()
        return {row.key.removeprefix("aten::"): row.count for row in averages}

    return timed(table)


def main() -> None:
    gpuhost = sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).parents[2] / "build" / "gpuhost")
    with tempfile.TemporaryDirectory() as folder:
        script, run = Path(folder) / "operators.lua", Path(folder) / "run.sqlite"
        script.write_text(SCRIPT)
        subprocess.run([gpuhost, "run", script, "--device", "cpu", "--no-report", "-l", "error", "-o", run], check=True)
        rounds = [(time_ours(gpuhost, run), time_theirs()) for _ in range(ROUNDS)]
    for index, clock in enumerate(["wall", "processor"]):
        ours, peer = (statistics.median(times[side][index] for times in rounds) for side in (0, 1))
        print(
            f"table of {OPERATORS:,} operators, {clock} time: {ours:.3f} s, key_averages {peer:.1f} s: "
            f"{peer / ours:.0f} times as fast (aim: 30)"
        )


if __name__ == "__main__":
    main()
