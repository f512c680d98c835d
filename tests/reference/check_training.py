"""Checks that train.lua's models learn a text, and that its memory stays flat over 1000 steps."""

import argparse
import collections
import contextlib
import math
import sqlite3
import subprocess
import tempfile
from pathlib import Path

MODELS = ("nanochat", "gpt2")
# Of the loss of guessing by frequency alone.
LEARNED_SHARE = 0.8
# Lua's heap swings between collections, and the JIT goes on compiling for a while.
RESIDENT_GROWTH_BYTES = 8 * 2**20

WATCHER = """
local gh = require("gpuhost")
local step_end = gh.trace.step_end
function gh.trace.step_end()
  local file, memory = assert(io.open("/proc/self/status")), gh.memory()
  gh.metric("peak_resident_bytes", 1024 * file:read("*a"):match("VmHWM:%s*(%d+)"))
  file:close()
  for _, key in ipairs({ "allocated_bytes", "reserved_bytes", "system_allocations" }) do
    gh.metric(key, memory[key])
  end
  step_end()
end
"""


def train(program: str, scratch: Path, *options: object) -> dict[str, list[float]]:
    path = scratch / "run.sqlite"
    command = [program, "run", "train.lua", "-d", "cpu", "-o", path, "--force", "-l", "warning", *options]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    metrics = collections.defaultdict(list)
    with contextlib.closing(sqlite3.connect(path)) as file:
        for name, value in file.execute("SELECT name, value FROM metrics ORDER BY step"):
            metrics[name].append(value)
    return metrics


def expect(holds: bool, what: str) -> None:
    print(what, flush=True)
    if not holds:
        raise SystemExit("MISS " + what)


def frequency_loss(text: bytes) -> float:
    """On the last tenth, which train.lua holds out, by that part's own frequencies: the best that they can do."""
    held = text[-(len(text) // 10) :]
    return -sum(count * math.log(count / len(held)) for count in collections.Counter(held).values()) / len(held)


def check_memory(metrics: dict[str, list[float]], label: str) -> None:
    for key in ("allocated_bytes", "reserved_bytes", "system_allocations", "step_peak_bytes"):
        values = metrics[key]
        is_flat = len(values) == 1000 and min(values[2:]) == max(values[2:])
        expect(is_flat, f"{label}: {key} is {min(values[2:]):.0f} to {max(values[2:]):.0f} from step 2 to 999")
    early, late = metrics["peak_resident_bytes"][300], metrics["peak_resident_bytes"][-1]
    sizes = f"{early / 2**20:.1f} MiB by step 300 and {late / 2**20:.1f} by step 999"
    expect(late - early <= RESIDENT_GROWTH_BYTES, f"{label}: the process's peak is {sizes}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuhost")
    parser.add_argument("text", type=Path)
    args = parser.parse_args()
    baseline = frequency_loss(args.text.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "watcher.lua").write_text(WATCHER)
        for model in MODELS:
            common = ["--model", model, "--data", args.text]
            loss = train(args.gpuhost, scratch, *common, "--steps", 300, "--eval-batches", 1000)["val_loss"][-1]
            expect(
                loss < LEARNED_SHARE * baseline, f"{model}: validation loss {loss:.3f}; by frequencies {baseline:.3f}"
            )
            for mode in ("--no-graph", "--graph"):
                options = ["--steps", 1000, "--batch-size", 2, "--threads", 1, mode, "--with", scratch / "watcher.lua"]
                check_memory(train(args.gpuhost, scratch, *common, *options), f"{model} {mode}")


if __name__ == "__main__":
    main()
