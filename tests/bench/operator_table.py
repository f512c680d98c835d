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
SCRIPT = """
local gh = require("gpuhost")
local x = gh.ones({ 4 })
local function work()
  x:add(x) x:mul(x) x:exp() x:neg()
end
gh.trace.start()
for _ = 1, %d do gh.scope(work) end
gh.trace.stop()
"""


def processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], dict[str, int]], operators: int = OPERATORS) -> tuple[float, float]:
    """Wall and processor seconds of `work`, which returns each operator's count of calls."""
    wall, processor = time.perf_counter(), processor_seconds()
    calls = work()
    seconds = time.perf_counter() - wall, processor_seconds() - processor
    if calls != dict.fromkeys(NAMES, operators // len(NAMES)):
        sys.exit(f"the table has the wrong calls: {calls}")
    return seconds


def record(gpuhost: str, folder: str, operators: int) -> Path:
    script, run = Path(folder) / "operators.lua", Path(folder) / f"{operators}.sqlite"
    script.write_text(SCRIPT % (operators // len(NAMES)))
    subprocess.run([gpuhost, "run", script, "--device", "cpu", "--no-report", "-l", "error", "-o", run], check=True)
    return run


def time_ours(gpuhost: str, run: Path, operators: int = OPERATORS) -> tuple[float, float]:
    def table() -> dict[str, int]:
        printed = subprocess.check_output([gpuhost, "report", run, "--format", "json"])
        return {row["name"]: row["calls"] for row in json.loads(printed)["rows"]}

    return timed(table, operators)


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
        run = record(gpuhost, folder, OPERATORS)
        rounds = [(time_ours(gpuhost, run), time_theirs()) for _ in range(ROUNDS)]
        tenfold = time_ours(gpuhost, record(gpuhost, folder, 10 * OPERATORS), 10 * OPERATORS)
    for index, clock in enumerate(["wall", "processor"]):
        ours, peer = (statistics.median(times[side][index] for times in rounds) for side in (0, 1))
        print(
            f"table of {OPERATORS:,} operators, {clock} time: {ours:.3f} s, key_averages {peer:.1f} s: "
            f"{peer / ours:.0f} times as fast (aim: 30); "
            f"ten times as many take {tenfold[index] / ours:.1f} times as long"
        )


if __name__ == "__main__":
    main()
