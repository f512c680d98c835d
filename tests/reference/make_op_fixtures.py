"""Computes every case of lua/gpuhost/selftest/op_cases.lua in PyTorch, in f64: results, gradients and result types.

python tests/reference/make_op_fixtures.py build/gpuhost tests/fixtures/ops [--family NAME]
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from op_references import basic, fused, ordering, vision
from op_references.basic import DTYPES

ROOT = Path(__file__).parents[2]
NAMES = {dtype: name for name, dtype in DTYPES.items()}
SPECIAL = basic.SPECIAL | fused.SPECIAL | ordering.SPECIAL | vision.SPECIAL


def evaluate(case: dict, stored: Callable, dtype: torch.dtype, widen: bool) -> tuple[list, list]:
    """The case's results and tensor inputs. With `widen`, every float is f64 and gathers a gradient."""
    inputs = []

    def build(argument):
        if isinstance(argument, list):
            return [build(item) for item in argument]
        if not isinstance(argument, dict) or "input" not in argument:
            return None if argument == {"is_nil": True} else argument
        x = stored(f"input{len(inputs)}").clone()
        if argument["input"] in ("any", "positive", "nonzero", "rounded") and "dtype" not in argument:
            x = x.to(dtype)
        if widen and x.is_floating_point():
            x = x.double().requires_grad_(not case["op"].endswith("_"))
        inputs.append(x)
        return x

    arguments = build(case["args"])
    options = arguments.pop() if isinstance(arguments[-1], dict) else {}
    name = case["op"]
    if name == "rotary_rms_norm":  # If its tables needed a gradient, the case would not reach the fused kernel.
        arguments[1:] = [table.detach() for table in arguments[1:]]
    if name.endswith("_") and name[:-1] in SPECIAL:
        results = arguments[0].copy_(SPECIAL[name[:-1]](*arguments, **options))
    else:
        results = (SPECIAL.get(name) or getattr(torch.Tensor, name))(*arguments, **options)
    return list(results) if isinstance(results, tuple) else [results], inputs


def expectations(case: dict, stored: Callable) -> tuple[dict[str, torch.Tensor], str]:
    """The case's results and gradients by name, and its result's type for each type of input."""
    result_types = [evaluate(case, stored, DTYPES[dtype], False)[0][0].dtype for dtype in case["dtypes"]]
    torch.set_default_dtype(torch.float64)
    results, inputs = evaluate(case, stored, DTYPES[case["dtypes"][0]], True)
    torch.set_default_dtype(torch.float32)
    expected = {f"result{i}": result for i, result in enumerate(results)}
    if results[0].requires_grad:
        results[0].backward(stored("upstream").double())
        expected |= {f"grad{i}": x.grad for i, x in enumerate(inputs) if x.grad is not None}
    return expected, " ".join(NAMES[dtype] for dtype in result_types)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gpuhost", type=Path)
    parser.add_argument("output", type=Path, help="the folder, which gets a file for each family of cases")
    parser.add_argument("--family", help="write only this family's file")
    parser.add_argument("--large", action="store_true", help="include the cases that are too large to keep")
    args = parser.parse_args()

    # One tensor a case keeps the header small: its parts are joined, and the metadata gives their shapes.
    tensors, metadata = defaultdict(dict), defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        dump = f"{folder}/cases.safetensors"
        command = [args.gpuhost.resolve(), "run", "tests/reference/dump_op_cases.lua", "-d", "cpu", "--to", dump]
        subprocess.run([*command, *(["--large"] if args.large else [])], cwd=ROOT, check=True)
        with safe_open(dump, "pt") as file:
            for case in json.loads(file.metadata()["cases"]):
                key, family = case["id"], case["family"]
                if args.family not in (None, family):
                    continue
                expected, types = expectations(case, lambda part, key=key: file.get_tensor(f"{key}/{part}"))
                tensors[family][key] = torch.cat([part.detach().float().flatten() for part in expected.values()])
                shapes = (f"{name}={'x'.join(map(str, part.shape))}" for name, part in expected.items())
                metadata[family][key] = ";".join(itertools.chain([types], shapes))
    args.output.mkdir(exist_ok=True)
    for family, cases in tensors.items():
        save_file(cases, args.output / f"{family}.safetensors", metadata[family])
        print(f"{len(cases)} {family} cases from PyTorch {torch.__version__} in {args.output}")


if __name__ == "__main__":
    main()
