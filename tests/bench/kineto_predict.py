"""Times `gpuhost predict` and Holistic Trace Analysis's critical path on the made-up trace of kineto_report.py.

That tool gets --limit seconds for each size. The Python that runs this needs HolisticTraceAnalysis.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from kineto_report import generate, measure

PEER = """
import json, signal, sys
signal.alarm(int(sys.argv[2]))
from hta.trace_analysis import TraceAnalysis
graph, is_found = TraceAnalysis(trace_dir=sys.argv[1]).critical_path_analysis(rank=0, annotation="", instance_id=None)
print(json.dumps({"is_found": is_found, "nodes": len(graph.critical_path_nodes)}))
"""


def our_cost(gpuhost: str, path: Path, rounds: int) -> dict[str, float]:
    runs = [
        measure([gpuhost, "predict", str(path), "--speedup", "matmul=2", "--format", "json"]) for _ in range(rounds)
    ]
    if any(found["replayed_ns"] != found["measured_ns"] for found, _ in runs):
        sys.exit("the replay is not as long as the trace")
    return {key: statistics.median(cost[key] for _, cost in runs) for key in runs[0][1]}


def cost_once_imported(gpuhost: str, path: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "run.sqlite"
        subprocess.run([gpuhost, "import", path, "-o", run, "-l", "error"], check=True)
        return our_cost(gpuhost, run, 3)


def show(title: str, cost: dict[str, float], other: dict[str, float] | None = None) -> None:
    cells = (f"{key} {value:.2f}" + (f" ({value / other[key]:.1f}x)" if other else "") for key, value in cost.items())
    print(f"{title:<24}", "   ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuhost", default=str(Path(__file__).parents[2] / "build" / "gpuhost"))
    parser.add_argument("--megabytes", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--limit", type=int, default=900)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rank0.json"
        for megabytes in args.megabytes:
            generate(path, megabytes * 10**6)
            ours = our_cost(args.gpuhost, path, 3)
            show(f"{megabytes} MB, gpuhost", ours)
            try:
                show(f"{megabytes} MB, HTA", measure([sys.executable, "-c", PEER, folder, str(args.limit)])[1], ours)
            except SystemExit as failure:
                print(f"{megabytes} MB, HTA: no result within {args.limit} s: {str(failure)[-200:]}", flush=True)
        imported = cost_once_imported(args.gpuhost, path)
        show("the same, once imported", imported)
        generate(path, args.megabytes[-1] * 10**7)
        show(f"{10 * args.megabytes[-1]} MB, gpuhost", our_cost(args.gpuhost, path, 3), ours)
        show("the same, once imported", cost_once_imported(args.gpuhost, path), imported)


if __name__ == "__main__":
    main()
