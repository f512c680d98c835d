"""Times a process from its start to its first tensor result, for gpuhost and for PyTorch in turn."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 9


def seconds_to_answer(command: list[str], typed: bytes) -> float:
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(typed)
        child.stdin.close()
        answer = child.stdout.readline()
        elapsed = time.perf_counter() - started
    if float(answer) != 8:
        sys.exit(f"{command[0]} answered {answer!r}")
    return elapsed


def main() -> None:
    gpuhost = sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).parents[2] / "build" / "gpuhost")
    theirs = "import torch; x = torch.ones(2, 2); print(x.matmul(x).sum().item(), flush=True)"
    sides = {
        "gpuhost": ([gpuhost, "repl", "--device", "cpu"], b"x = gh.ones({ 2, 2 })\nx:matmul(x):sum():item()\n"),
        "PyTorch": ([sys.executable, "-c", theirs], b""),
    }
    rounds = [{name: seconds_to_answer(*side) for name, side in sides.items()} for _ in range(ROUNDS + 1)][1:]
    ours, peer = (statistics.median(times[name] for times in rounds) for name in sides)
    print(f"start to first result: {ours * 1e3:.1f} ms, PyTorch {peer * 1e3:.0f} ms: 1/{peer / ours:.0f} (aim: 1/20)")


if __name__ == "__main__":
    main()
