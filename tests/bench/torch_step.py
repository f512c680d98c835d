"""Times whole nanochat steps in eager PyTorch and prints the median as JSON: the peer of profile_step.lua."""

import argparse
import json
import math
import statistics
import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "reference"))
import nanochat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--depth", "--batch-size", "--seq-len", "--warmup", "--threads"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--fused-adamw", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(42)

    heads = math.ceil(args.depth * 48 / 64)
    config = nanochat.Config(args.depth, heads, heads, 64, 32768, args.seq_len)
    model = nanochat.Model(config, nanochat.initial_parameters(config))
    rates = dict.fromkeys(("unembedding_lr", "embedding_lr", "scalar_lr", "matrix_lr"), 0.01)
    optimizer = nanochat.Optimizer(model, {**rates, "weight_decay": 0.1}, args.fused_adamw)
    tokens, targets = torch.randint(config.vocab_size, (2, args.batch_size, args.seq_len))

    times_ms = []
    for _ in range(args.warmup):
        start = time.perf_counter()
        model.loss(tokens, targets).backward()
        optimizer.step()
        times_ms.append(1e3 * (time.perf_counter() - start))
    print(json.dumps({"version": torch.__version__, "metrics": {"step_ms": statistics.median(times_ms[1:])}}))


if __name__ == "__main__":
    main()
