"""chrome_trace.py PERFETTO RUN TRACE STEP...: Perfetto and HTA must find in TRACE the events of the run file."""

import json
import sqlite3
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from hta.trace_analysis import TraceAnalysis

# For each view of the run file, the categories of its events.
CATEGORIES = {
    "ranges": ["user_annotation"],
    "ops": ["cpu_op"],
    "kernels": ["kernel"],
    "transfers": ["gpu_memcpy", "gpu_memset"],
    "api_calls": ["cuda_runtime", "cuda_driver"],
}

# Perfetto 47 reads a duration as a double and rounds it down, which can lose a nanosecond. check_digits loses none.
PERFETTO_DURATION = "CAST((end_ns - start_ns) / 1000.0 * 1000 AS INTEGER)"


def expect(label: str, got: object, wanted: object) -> None:
    if got != wanted:
        sys.exit(f"MISS {label}: {got}, but should be {wanted}")
    print(f"ok   {label}: {got}")


def check_perfetto(folder: str, run: sqlite3.Connection, trace: Path, steps: list[int]) -> None:
    def of_run(query: str) -> str:
        return str(run.execute(query).fetchone()[0])

    def flows_into(categories: str) -> str:
        return f"SELECT count(*) || '' FROM flow JOIN slice ON slice.id = slice_in WHERE category IN ({categories})"

    checks = {}
    for view, categories in CATEGORIES.items():
        figures = "printf('%d events, %d ns, starts add up to %d', count(*), sum({}), sum({}))"
        checks[view] = (
            f"SELECT {figures.format('dur', 'ts')} FROM slice WHERE category IN ({repr(categories)[1:-1]})",
            of_run(f"SELECT {figures.format(PERFETTO_DURATION, 'start_ns')} FROM {view}"),
        )
    checks["steps"] = (
        "SELECT group_concat(name, ' ') FROM slice WHERE name GLOB 'ProfilerStep#*'",
        " ".join(f"ProfilerStep#{step}" for step in steps),
    )
    checks["operators under a step"] = (
        "SELECT count(*) || '' FROM slice AS s WHERE category = 'cpu_op' AND EXISTS "
        "(SELECT 1 FROM ancestor_slice(s.id) WHERE name GLOB 'ProfilerStep#*')",
        of_run("SELECT count(*) FROM ops"),
    )
    checks["flows from launches"] = (
        flows_into("'kernel', 'gpu_memcpy', 'gpu_memset'"),
        of_run("SELECT (SELECT count(*) FROM kernels) + (SELECT count(*) FROM transfers)"),
    )
    checks["flows from forward operators"] = (
        flows_into("'cpu_op'"),
        of_run("SELECT count(*) FROM ops WHERE forward_id IN (SELECT id FROM ops)"),
    )
    checks["peak memory"] = (
        "SELECT printf('%d', max(value)) FROM counter JOIN counter_track AS t ON t.id = track_id "
        "WHERE name GLOB 'memory *'",
        of_run("SELECT max(peak_bytes) FROM captures"),
    )
    checks["complaints"] = (
        "SELECT coalesce(group_concat(name), 'none') FROM stats "
        "WHERE value > 0 AND (severity <> 'info' OR name GLOB 'flow_*')",
        "none",
    )
    command = ["node", str(Path(__file__).with_name("perfetto_sql.js")), folder, str(trace)]
    queries = [query for query, _ in checks.values()]
    answers = subprocess.run(command + queries, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    for (label, (_, wanted)), answer in zip(checks.items(), answers, strict=True):
        expect(f"Perfetto, {label}", answer, wanted)


def check_hta(run: sqlite3.Connection, trace: Path, steps: list[int]) -> None:
    analysis = TraceAnalysis(trace_dir=str(trace.parent), include_last_profiler_step=True)
    events, symbols = analysis.t.get_trace(0), analysis.t.symbol_table.get_sym_id_map()
    expect("HTA, steps", [int(step) for step in analysis.t.get_iterations(0)], steps)
    for view, categories in CATEGORIES.items():
        count = events["cat"].isin([symbols[name] for name in categories if name in symbols]).sum()
        expect(f"HTA, {view}", int(count), run.execute(f"SELECT count(*) FROM {view}").fetchone()[0])
    kernels = events[events["cat"] == symbols["kernel"]]
    expect("HTA, steps of the kernels", sorted({int(step) for step in kernels["iteration"]}), steps)
    expect("HTA, kernels without a launch", int((kernels["index_correlation"] <= 0).sum()), 0)


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def check_digits(run: sqlite3.Connection, trace: Path) -> None:
    """With a strict parser, as Perfetto forgives much."""
    parsed = json.loads(trace.read_text(encoding="utf-8"), parse_float=Decimal, parse_constant=refuse_constant)
    for view, categories in CATEGORIES.items():
        events = [event for event in parsed["traceEvents"] if event.get("cat") in categories]
        times = sorted((event["ts"] * 1000, (event["ts"] + event["dur"]) * 1000) for event in events)
        stored = sorted(run.execute(f"SELECT start_ns, end_ns FROM {view}"))
        expect(f"JSON, {view} with other times", sum(a != b for a, b in zip(times, stored, strict=True)), 0)


def main() -> None:
    perfetto, run_path, trace_path, *numbers = sys.argv[1:]
    run, trace, steps = sqlite3.connect(run_path), Path(trace_path), [int(number) for number in numbers]
    check_digits(run, trace)
    check_perfetto(perfetto, run, trace, steps)
    check_hta(run, trace, steps)


if __name__ == "__main__":
    main()
