"""Times whole nanochat steps in PyTorch and prints the results as JSON: the peer of profile_step.lua.

As there, each of the --warmup steps is timed from an idle device to an idle device, step_ms is the median of all
but the first, and the loss is that of one more step.
"""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "reference"))
import nanochat

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
RATES = {"unembedding_lr": 0.01, "embedding_lr": 0.01, "scalar_lr": 0.01, "matrix_lr": 0.01, "weight_decay": 0.1}


def time_ms(step: Callable, on_gpu: bool) -> float:
    """By the clock that gh.time_ms uses: events on a GPU, the host's on the CPU."""
    if not on_gpu:
        started = time.perf_counter()
        step()
        return 1e3 * (time.perf_counter() - started)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda.synchronize()
    start.record()
    step()
    end.record()
    torch.cuda.synchronize()
    return start.elapsed_time(end)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--depth", "--batch-size", "--seq-len", "--warmup"):
        parser.add_argument(name, type=int, required=True)
    for name, default in (("--head-dim", 64), ("--aspect-ratio", 48), ("--vocab-size", 32768), ("--threads", None)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    parser.add_argument("--fused-adamw", action="store_true", help="implied on a GPU")
    parser.add_argument("--compile", action="store_true", help="the model and the optimizer")
    args = parser.parse_args()
    if args.warmup < 2:
        parser.error("--warmup must be at least 2")
    return args


def main() -> None:
    args = parse_arguments()
    on_gpu = args.device.type == "cuda"
    if on_gpu:
        if not torch.cuda.is_available():
            sys.exit(f"PyTorch {torch.__version__} sees no GPU")
        torch.cuda.set_device(args.device.index or 0)
    if args.threads:
        torch.set_num_threads(args.threads)
    torch.manual_seed(42)

    heads = math.ceil(args.depth * args.aspect_ratio / args.head_dim)
    config = nanochat.Config(args.depth, heads, heads, args.head_dim, args.vocab_size, args.seq_len)
    params = nanochat.initial_parameters(config, DTYPES[args.dtype], args.device)
    tokens, targets = (torch.randint(args.vocab_size, (args.batch_size, args.seq_len)).to(args.device) for _ in (0, 1))
    uses_flex = args.compile and on_gpu
    if args.compile:
        import torch_compiled  # Its imports would add to the eager peer's memory.

        model = (torch_compiled.FlexModel if uses_flex else nanochat.Model)(config, params)
        forward, optimizer = torch_compiled.compiled(model.loss), torch_compiled.CompiledOptimizer(model, RATES)
    else:
        model = nanochat.Model(config, params)
        forward, optimizer = model.loss, nanochat.Optimizer(model, RATES, args.fused_adamw or on_gpu)

    losses = []

    def step() -> None:
        loss = forward(tokens, targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())

    times_ms = [time_ms(step, on_gpu) for _ in range(args.warmup)]
    step()
    result = {
        "version": torch.__version__,
        "device_model": torch.cuda.get_device_name() if on_gpu else "the CPU",
        "attention": "SDPA; windows by " + ("FlexAttention" if uses_flex else "a mask"),
        "times_ms": times_ms,
        "losses": [loss.item() for loss in losses],
        "metrics": {"step_ms": statistics.median(times_ms[1:]), "loss": losses[-1].item()},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
