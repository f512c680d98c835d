"""Times each job at one size and at ten times that size. None may grow faster than the job itself."""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from overheads import Figures, in_turn, run

GROWTH = str(Path(__file__).resolve().with_name("growth.lua"))


def make(gpuhost: str, of: str, count: int, *report: str) -> Figures:
    options = f"--of {of} --count {count} --device cpu --output {of}{count}.sqlite --force"
    return run([gpuhost, "run", GROWTH, *options.split(), *report])[1]


def read(gpuhost: str, of: str, count: int, command: str, *options: str) -> Figures:
    if not Path(f"{of}{count}.sqlite").exists():
        make(gpuhost, of, count, "--no-report")
    return run([gpuhost, command, f"{of}{count}.sqlite", *options])[1]


def export(gpuhost: str, of: str, count: int, to: str, *options: str) -> Figures:
    cost = read(gpuhost, of, count, "export", "--to", to, "--output", f"out.{to}", "--force", *options)
    return cost | {"output": Path(f"out.{to}").stat().st_size}


def profiles(gpuhost: str, count: int) -> Figures:
    Path("typed").write_text("local x = gh.ones({ 4 })\n" + ":profile x + x\n" * count)
    return run([gpuhost, "repl", "--device", "cpu", "--output", "repl.sqlite", "--force"], "typed")[1]


def jobs(gpuhost: str) -> list[tuple[str, int, Callable[[int], Figures]]]:
    """Each job's name, its smaller size, and the job."""
    step = ("--in", "step 7")
    return [
        ("metric names, launch to table", 4000, lambda n: make(gpuhost, "metrics", n)),
        ("`:profile`s in one REPL", 400, lambda n: profiles(gpuhost, n)),
        ("range names, launch to table", 100_000, lambda n: make(gpuhost, "names", n, "--by", "range")),
        ("steps, of which one as a table", 500, lambda n: read(gpuhost, "steps", n, "report", *step)),
        ("steps, of which one as HTML", 500, lambda n: export(gpuhost, "steps", n, "html", *step)),
        ("steps, of which one for Perfetto", 500, lambda n: export(gpuhost, "steps", n, "chrome", *step)),
        ("levels of ranges, folded", 100, lambda n: export(gpuhost, "depth", n, "folded")),
        ("levels of ranges, as HTML", 100, lambda n: export(gpuhost, "depth", n, "html")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuhost", type=Path, default=Path(__file__).parents[2] / "build" / "gpuhost")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    gpuhost = str(args.gpuhost.resolve())
    print(f"{'':<44}{'seconds':>9}{'at 10 times':>13}{'ratio':>7}{'MB':>7}{'at 10 times':>13}{'output ratio':>14}")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, size, job in jobs(gpuhost):
            small, large = in_turn(args.rounds, partial(job, size), partial(job, 10 * size))
            times = f"{small['seconds']:>9.3f}{large['seconds']:>13.3f}{large['seconds'] / small['seconds']:>7.1f}"
            output = f"{large['output'] / small['output']:>14.1f}" if "output" in small else ""
            print(f"{f'{size:,} {name}':<44}{times}{small['MB']:>7.0f}{large['MB']:>13.0f}{output}", flush=True)


if __name__ == "__main__":
    main()
