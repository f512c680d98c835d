"""Times a kernel report on a PyTorch trace in gpuhost and in Holistic Trace Analysis, in turn, and prints the ratios.

The trace is made up: a transformer's training steps on one GPU, with shapes, laid out as PyTorch writes them. Memory
is the peak resident size of the largest process. The Python that runs this needs HolisticTraceAnalysis.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TextIO

PID, AUTOGRAD_TID, LAYERS = 4100, 4177, 24
ELEMENTWISE = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::{0}_kernel_impl(at::TensorIteratorBase&)::"
    "{{lambda(float)#1}}, std::array<char*, 2ul> >(int, at::native::{0}_kernel_impl(at::TensorIteratorBase&)::"
    "{{lambda(float)#1}}, std::array<char*, 2ul>)"
)
GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x{}x64_warpgroupsize1x1x1_execute_segment_k_off_kernel"
# Each has the operator that a model calls, the one that it calls, and the size of its weight.
BLOCK = [
    ("layer_norm", "native_layer_norm", 0),
    ("linear", "mm", 3072),
    ("softmax", "_softmax", 0),
    ("linear", "mm", 1024),
    ("add", "add_", 0),
    ("layer_norm", "native_layer_norm", 0),
    ("linear", "mm", 4096),
    ("gelu", "gelu_", 0),
    ("linear", "mm", 2048),
    ("add", "add_", 0),
]
PEER = """
import json, sys
from hta.trace_analysis import TraceAnalysis
kinds, _ = (analysis := TraceAnalysis(trace_dir=sys.argv[1])).get_gpu_kernel_breakdown(visualize=False)
print(json.dumps({"kinds": len(kinds)}))
"""


def microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"


class Trace:
    """Writes the host's events at once, and keeps CUPTI's for the end of the file, as PyTorch does."""

    def __init__(self, host: TextIO, cupti: TextIO) -> None:
        self.host, self.cupti, self.random = host, cupti, random.Random(1)
        self.now_ns = self.gpu_free_ns = 4_458_676_000_000_000
        self.last_id = self.sequence = self.kernel_count = self.kernel_ns = 0

    def tick(self) -> int:
        self.now_ns += self.random.randrange(500, 4000)
        return self.now_ns

    def span(self, out: TextIO, cat: str, name: str, track: tuple[int, int], times: tuple[int, int], args: str) -> None:
        out.write(
            f'  {{\n    "ph": "X", "cat": "{cat}", "name": "{name}", "pid": {track[0]}, "tid": {track[1]},\n'
            f'    "ts": {microseconds(times[0])}, "dur": {microseconds(times[1] - times[0])},\n'
            f'    "args": {{\n      {args}\n    }}\n  }},\n'
        )

    def flow(self, phase: str, track: tuple[int, int], time_ns: int) -> None:
        self.cupti.write(
            f'  {{\n    "ph": "{phase}", "id": {self.last_id}, "pid": {track[0]}, "tid": {track[1]}, '
            f'"ts": {microseconds(time_ns)},\n    "cat": "ac2g", "name": "ac2g"\n  }},\n'
        )

    def end(self, cat: str, name: str, tid: int, start_ns: int, args: str = "") -> None:
        self.last_id += 1
        ids = f'"External id": {self.last_id},"Record function id": 0, {args}"Ev Idx": {self.last_id}'
        self.span(self.host, cat, name, (PID, tid), (start_ns, self.tick()), ids)

    def launch(self, kernel: str, tid: int) -> None:
        self.last_id += 1
        ids, call = f'"External id": {self.last_id + 1}, "correlation": {self.last_id}', (self.tick(), self.tick())
        start_ns, duration_ns = max(self.gpu_free_ns + 900, call[1] + 3000), self.random.randrange(2000, 40000)
        self.gpu_free_ns = start_ns + duration_ns
        self.kernel_count, self.kernel_ns = self.kernel_count + 1, self.kernel_ns + duration_ns
        launch = (
            f'{ids}, "queued": 0, "device": 0, "context": 1, "stream": 7,\n      "registers per thread": 32, '
            '"shared memory": 0, "blocks per SM": 31.03, "warps per SM": 124.12,\n'
            '      "grid": [4096, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 100'
        )
        self.span(self.cupti, "kernel", kernel, (0, 7), (start_ns, self.gpu_free_ns), launch)
        self.flow("f", (0, 7), start_ns)
        self.span(self.cupti, "cuda_runtime", "cudaLaunchKernel", (PID, tid), call, f'{ids}, "cbid": 211')
        self.flow("s", (PID, tid), call[0])

    def operator(self, outer: str, inner: str, width: int, tid: int, node: str) -> None:
        dims = f"[[8192, 1024], [1024, {width}]]" if width else "[[8, 1024, 1024], []]"
        shapes = f'"Concrete Inputs": ["", ""], "Input type": ["c10::BFloat16", "Scalar"], "Input Dims": {dims}, '
        outer_ns = self.tick()
        self.end("cpu_op", "aten::view", tid, self.tick(), shapes)
        inner_ns = self.tick()
        self.end("cpu_op", "aten::empty", tid, self.tick(), shapes)
        self.launch(GEMM.format(width // 16) if width else ELEMENTWISE.format(inner), tid)
        self.end("cpu_op", f"aten::{inner}", tid, inner_ns, shapes)
        self.end("cpu_op", outer, tid, outer_ns, node + shapes)

    def step(self, number: int) -> None:
        step_ns, nodes = self.tick(), []
        for layer in range(LAYERS):
            layer_ns = self.tick()
            for outer, inner, width in BLOCK:
                self.sequence += 1
                nodes.append((self.sequence, inner, width))
                node = f'"Sequence number": {self.sequence}, "Fwd thread id": 0, '
                self.operator(f"aten::{outer}", inner, width, PID, node)
            self.end("user_annotation", f"layer {layer}", PID, layer_ns)
        backward_ns = self.tick()
        for sequence, inner, width in reversed(nodes):
            name = f"autograd::engine::evaluate_function: {inner.title().replace('_', '')}Backward0"
            self.operator(name, inner, width, AUTOGRAD_TID, f'"Sequence number": {sequence}, "Fwd thread id": 1, ')
        self.end("user_annotation", "backward", PID, backward_ns)
        self.now_ns = max(self.now_ns, self.gpu_free_ns)
        self.end("user_annotation", f"ProfilerStep#{number}", PID, step_ns)


def generate(path: Path, size_bytes: int) -> Trace:
    with path.open("w") as host, tempfile.TemporaryFile("w+") as cupti:
        host.write(
            '{\n  "schemaVersion": 1,\n  "deviceProperties": [{"id": 0, "name": "A made-up GPU"}],\n'
            '  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 1},\n  "traceEvents": [\n'
        )
        trace, steps = Trace(host, cupti), 0
        while host.tell() + cupti.tell() < size_bytes:
            trace.step(steps := steps + 1)
        cupti.seek(0)
        host.writelines(cupti)
        host.write(
            f'  {{"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", '
            f'"ts": {microseconds(trace.tick())}}}\n  ],\n  "baseTimeNanoseconds": 1719853884000000000\n}}\n'
        )
    return trace


def measure(command: list[str]) -> tuple[dict, dict[str, float]]:
    """The JSON that the command prints last, and what the command cost."""
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        if status != 0:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read().decode()}")
    cost = {"wall s": seconds, "CPU s": usage.ru_utime + usage.ru_stime, "peak MiB": usage.ru_maxrss / 1024}
    return json.loads(printed[printed.rfind("\n{") + 1 :]), cost


def our_cost(gpuhost: str, path: Path, trace: Trace) -> dict[str, float]:
    report, cost = measure([gpuhost, "report", str(path), "--by", "kernel", "--format", "json"])
    if (report["totals"]["kernel_count"], report["totals"]["kernel_ns"]) != (trace.kernel_count, trace.kernel_ns):
        sys.exit(f"gpuhost's totals are not the trace's: {report['totals']}")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuhost", default=str(Path(__file__).parents[2] / "build" / "gpuhost"))
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", type=Path, metavar="FILE", help="only write the trace")
    args = parser.parse_args()
    if args.write:
        generate(args.write, args.megabytes * 10**6)
        return

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rank0.json"
        trace = generate(path, args.megabytes * 10**6)
        print(f"A trace of {path.stat().st_size / 1e6:.0f} MB with {trace.kernel_count:,} kernels")
        ours, theirs = [], []
        for _ in range(args.rounds):
            ours.append(our_cost(args.gpuhost, path, trace))
            theirs.append(measure([sys.executable, "-c", PEER, folder])[1])
        tenfold = our_cost(args.gpuhost, path, generate(path, args.megabytes * 10**7))

    print(
        f"{'median of ' + str(args.rounds):<14}{'gpuhost':>10}{'HTA':>10}{'ratio':>8}   gpuhost at ten times the size"
    )
    for key in ours[0]:
        mine, other = (statistics.median(cost[key] for cost in side) for side in (ours, theirs))
        grown = f"{tenfold[key]:>10.2f}{tenfold[key] / mine:>7.1f}x"
        print(f"{key:<14}{mine:>10.2f}{other:>10.2f}{other / mine:>7.1f}x{grown}")


if __name__ == "__main__":
    main()
