"""Sorting, scanning, sampling and scattering on the cpu, beside eager PyTorch with the same threads."""

import statistics
import subprocess
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F


def median_ns(fn: Callable) -> float:
    times, end = [], time.perf_counter() + 0.15
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter_ns()
        fn()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times)


def sampler_cases(size: int) -> dict[str, Callable]:
    logits = torch.randn(1, size)
    weights = logits.softmax(-1)
    return {
        f"topk 50 of {size}": lambda: logits.topk(50),
        f"sort {size}": lambda: logits.sort(descending=True),
        f"cumsum {size}": lambda: weights.cumsum(-1),
        f"multinomial 1 of {size}": lambda: weights.multinomial(1),
        f"multinomial 8 of {size}": lambda: weights.multinomial(8),
    }


def layer_cases() -> dict[str, Callable]:
    x, router, ids = torch.randn(2048, 768), torch.randn(4096, 64), torch.randint(100000, (2048, 768))
    rows, columns = torch.randint(2048, (2048, 1)).expand(-1, 768), torch.randint(768, (2048, 768))
    cache, key, position = torch.zeros(1, 3, 2048, 64), torch.randn(1, 3, 1, 64), torch.tensor([9])
    return {
        "index_copy_ of one token": lambda: cache.index_copy_(2, position, key),
        "topk 2 of 64": lambda: router.topk(2),
        "topk 8 of 64": lambda: router.topk(8),
        "sort rows of 64": router.sort,
        "sort rows of 768": x.sort,
        "cumsum down": lambda: x.cumsum(0),
        "gather rows": lambda: x.gather(0, rows),
        "gather elements": lambda: x.gather(1, columns),
        "scatter_add rows": lambda: x.scatter_add(0, rows, x),
        "scatter_add elements": lambda: x.scatter_add(1, columns, x),
        "scatter elements": lambda: x.scatter(1, columns, x),
        "var along": lambda: x.var(1),
        "var down": lambda: x.var(0),
        "remainder f32": lambda: x % 0.3,
        "floor_divide f32": lambda: x // 0.3,
        "remainder i64": lambda: ids % 7,
        "pad": lambda: F.pad(x, (1, 1, 1, 1)),
        "dropout": lambda: F.dropout(x, 0.1),
    }


def main() -> None:
    command = ["build/gpuhost", "run", "tests/bench/ordering.lua", "--device", "cpu", "--no-report"]
    output = subprocess.run(
        [*command, "--threads", str(torch.get_num_threads())], check=True, stdout=subprocess.PIPE, text=True
    )
    ours = dict(line.split("\t") for line in output.stdout.splitlines() if "\t" in line)
    print(f"{'':28}{'gpuhost us':>12}{'PyTorch us':>12}{'speedup':>9}")
    for name, fn in (sampler_cases(49152) | sampler_cases(152000) | layer_cases()).items():
        own, peer = float(ours[name]), median_ns(fn)
        print(f"{name:28}{own / 1000:12.1f}{peer / 1000:12.1f}{peer / own:9.2f}")


if __name__ == "__main__":
    main()
