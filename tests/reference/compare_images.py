"""Compares convolution, pooling and batch norm of random sizes with PyTorch in f64, with their gradients.

oneDNN picks among dozens of kernels by the sizes, which a fixed list of cases would not reach.

python tests/reference/compare_images.py build/gpuhost [--fake-gpu FOLDER] [--count N] [--seed N]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

# Of the largest difference, over the largest value or 1.
LIMITS = {torch.float32: 2e-5, torch.bfloat16: 2**-7, torch.float16: 2**-10}
CHANNELS = (1, 2, 3, 4, 8, 15, 16, 17, 32, 48, 64, 64, 80, 192)


def pair(*choices: int) -> list[int]:
    first = random.choice(choices)
    return [first, random.choice((first, first, *choices))]


def draw_call() -> tuple[dict, dict[str, tuple[int, ...]]]:
    """A call, and the shapes of its tensors."""
    op = random.choice(["conv2d"] * 5 + ["max_pool2d", "avg_pool2d", "batch_norm"])
    call: dict = {"op": op, "channels_last": random.random() < 0.5}
    batch, channels, size = random.choice((1, 2, 3, 5)), random.choice(CHANNELS), pair(1, 1, 2, 3, 3, 3, 5, 7)
    options: dict = {"stride": pair(1, 1, 1, 2, 2, 3, 4)}
    least = [2, 2]
    if op == "conv2d":
        groups = random.choice((1, 1, 1, 2, 3, 16, 24))
        inputs, outputs = (random.choice(CHANNELS if groups < 16 else (1, 1, 1, 2, 4)) for _ in range(2))
        options |= {"padding": pair(0, 0, 1, 1, 2, 3, 8), "dilation": pair(1, 1, 1, 2, 5), "groups": groups}
        shapes = {"weight": (outputs * groups, inputs, *size)} | random.choice(({}, {"bias": (outputs * groups,)}))
        least = [max(1, (size[i] - 1) * options["dilation"][i] + 1 - 2 * options["padding"][i]) for i in range(2)]
        channels = inputs * groups
    elif op == "batch_norm":
        options, shapes = {"training": True}, {"weight": (channels,), "bias": (channels,)}
    else:
        options["padding"] = [random.randint(0, side // 2) for side in size]
        call["size"], shapes, least = size, {}, size
    extent = [side + random.choice((0, 1, 2, 5, 11, 30)) for side in least]
    return call | {"options": options}, shapes | {"x": (batch, channels, *extent)}


def evaluate(call: dict, leaves: dict[str, torch.Tensor]) -> torch.Tensor:
    x, weight, bias = leaves["x"], leaves.get("weight"), leaves.get("bias")
    if call["op"] == "conv2d":
        return functional.conv2d(x, weight, bias, **call["options"])
    if call["op"] == "batch_norm":
        return functional.batch_norm(x, None, None, weight, bias, **call["options"])
    return getattr(functional, call["op"])(x, call["size"], **call["options"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gpuhost")
    parser.add_argument("--fake-gpu", help="run on the fake GPU whose libraries are in this folder")
    parser.add_argument("--count", type=int, default=2500)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    device = "cuda" if args.fake_gpu else "cpu"
    random.seed(args.seed)
    torch.manual_seed(args.seed)

    calls, inputs, expected = [], {}, {}
    for i in range(1, args.count + 1):
        (call, shapes), dtype = draw_call(), random.choice(list(LIMITS))
        leaves = {name: torch.randn(shape).to(dtype).double().requires_grad_() for name, shape in shapes.items()}
        result = evaluate(call, leaves)
        grad = torch.randn(result.shape).to(dtype)
        result.backward(grad.double())
        calls.append(call | {"shapes": shapes})
        inputs |= {f"{i}.{name}": value.detach().to(dtype) for name, value in (leaves | {"grad": grad}).items()}
        expected |= {f"{i}.{name}": leaf.grad for name, leaf in leaves.items()} | {f"{i}.result": result.detach()}

    with tempfile.TemporaryDirectory() as scratch:
        save_file(inputs, f"{scratch}/in", {"calls": json.dumps(calls)})
        command = [args.gpuhost, "run", Path(__file__).with_name("image_calls.lua"), "--device", device]
        environment = os.environ | ({"LD_LIBRARY_PATH": args.fake_gpu} if args.fake_gpu else {})
        subprocess.run(
            [*command, "--inputs", f"{scratch}/in", "--outputs", f"{scratch}/out"], check=True, env=environment
        )
        got, misses = load_file(f"{scratch}/out"), 0
        for key, exact in expected.items():
            error = (got[key] - exact).abs().max() / exact.abs().max().clamp(min=1)
            if got[key].shape != exact.shape or not error <= LIMITS[got[key].dtype]:
                misses += 1
                print(f"MISS {key} in {got[key].dtype} by {error:.1e}: {calls[int(key.split('.')[0]) - 1]}")
    print(f"{args.count} calls on {device}: {misses} misses")
    sys.exit(misses > 0)


if __name__ == "__main__":
    main()
