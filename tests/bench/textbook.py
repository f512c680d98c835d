"""Times the textbook kernels on the cpu device beside the first release, which compiled them as C++ for the host."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import earlier_build

ROOT = Path(__file__).parents[2]
RELEASE, ROUNDS = "74fb9df", 5


def measure(command: list, kernel: str) -> list[float]:
    """Milliseconds to the end of the first launch, with nothing cached, and of a later one."""
    with tempfile.TemporaryDirectory() as cache:
        printed = subprocess.run(
            [command[0], "run", ROOT / "tests/bench/textbook.lua", "--device", "cpu", *command[1:], "--kernel", kernel],
            env=os.environ | {"XDG_CACHE_HOME": cache},
            check=True,
            capture_output=True,
        ).stdout
    return [float(word) / 1e6 for word in printed.split()]


def main() -> None:
    ours = sys.argv[1] if len(sys.argv) > 1 else ROOT / "build" / "gpuhost"
    sides = [[earlier_build.build(RELEASE)], [ours], [ours, "--threads", "1"]]
    for kernel in ("matmul", "transpose", "softmax", "histogram"):
        rounds = [[measure(side, kernel) for side in sides] for _ in range(ROUNDS)]
        old, new, alone = ([statistics.median(r[side][at] for r in rounds) for at in (0, 1)] for side in range(3))
        print(
            f"{kernel:9}  first launch {new[0]:4.0f} ms against {old[0]:4.0f}: {new[0] / old[0]:.2f} (aim: 0.5)  "
            f"later {new[1]:5.1f} ms against {old[1]:5.1f}: {new[1] / old[1]:.2f} (aim: 2), "
            f"on one thread {alone[1] / old[1]:.2f}"
        )


if __name__ == "__main__":
    main()
