"""Computes every case of tests/support/mixed_cases.lua in PyTorch, in the case's own types.

python tests/reference/make_mixed_fixtures.py build/gpuhost tests/fixtures/mixed.txt

The file has the distinct outcomes, one a line, then a line for each operator with the numbers of its calls' outcomes.
An outcome is `refused`; or a result's type, shape and values, then any gradients; or, where PyTorch refuses only the
types, `any` and what it gives in f64.
"""

import argparse
import contextlib
import functools
import json
import subprocess
import warnings
from pathlib import Path

import torch

from make_op_fixtures import DTYPES, NAMES, ROOT, SPECIAL

REFUSALS = (RuntimeError, TypeError, IndexError, AttributeError, ValueError, AssertionError)
VISION = ("conv2d", "max_pool2d", "avg_pool2d", "batch_norm")
NORMS = ("layer_norm", "rms_norm", "rotary_rms_norm")
FLOATS_ONLY = ("matmul", "linear", *NORMS, "rotary", "attention", "cross_entropy", *VISION)
LOGICAL = ("logical_and", "logical_or")
TAKE_NO_NUMBER = ("maximum", "minimum", *LOGICAL)
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
MASK_PLACES = {"where": 0, "masked_fill": 1}
INDEXING = ("index_select", "index_add", "index_copy", "gather", "scatter", "scatter_add")
INDEX_PLACES = {"cross_entropy": 1, "embedding": 0} | {op + end: 2 for op in INDEXING for end in ("", "_")}


def holds(dtype: torch.dtype, number: float) -> bool:
    if dtype.is_floating_point or dtype == torch.bool:
        return True
    return number == int(number) and torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max


def is_number(argument) -> bool:
    return isinstance(argument, int | float)


def as_python(op: str, arguments: list) -> list:
    """Lua has one type of number. This gives each the Python type that the manual says it counts as."""
    operands = arguments[1:] if op == "where" else arguments
    tensors = [x for x in operands if torch.is_tensor(x) and x.dtype != torch.bool]
    if op == "where" and all(isinstance(x, bool) or getattr(x, "dtype", None) == torch.bool for x in operands):
        return arguments
    ranked = [x for x in tensors if x.dim()] or tensors
    widest = torch.int32 if ranked and all(x.dtype == torch.int32 for x in ranked) else torch.int64
    all_floats = op == "where" and all(map(is_number, operands)) or op == "pow" and is_number(arguments[0])
    return [(float(x) if all_floats or not holds(widest, x) else int(x)) if is_number(x) else x for x in arguments]


def as_tensors(arguments: list) -> list:
    """For functions that take no number in some place: each number as the 0-d tensor that it is promoted to."""
    promoted = functools.reduce(torch.add, filter(torch.is_tensor, arguments))
    return [
        torch.tensor(x, dtype=torch.float64).to(torch.result_type(promoted, x)) if is_number(x) else x
        for x in arguments
    ]


def call(op: str, arguments: list) -> torch.Tensor:
    name = op.rstrip("_")
    has_tensor_bound = name == "clamp" and any(map(torch.is_tensor, arguments[1:]))
    if has_tensor_bound or name in TAKE_NO_NUMBER or name in COMPARISONS and is_number(arguments[0]):
        arguments = as_tensors(arguments)
    if name in ("add", "mul", "full_like"):
        function = getattr(torch, name)
    elif name == "fill" and torch.is_tensor(arguments[1]):
        function = torch.Tensor.copy_
    else:
        function = SPECIAL.get(name) or getattr(torch.Tensor, name if hasattr(torch.Tensor, name) else op)
    has_options = isinstance(arguments[-1], dict)
    result = function(*arguments[:-1], **arguments[-1]) if has_options else function(*arguments)
    result = result[0] if isinstance(result, tuple) else result
    if op.endswith("_") and result is not arguments[0]:
        if not torch.can_cast(result.dtype, arguments[0].dtype) or result.shape != arguments[0].shape:
            raise TypeError("the result does not fit its target")
        return arguments[0].copy_(result)
    return result


def text(x: torch.Tensor) -> str:
    return " ".join(
        str(int(value)) if abs(value) < 2**53 and value == int(value) else f"{value:.7g}"
        for value in x.flatten().tolist()
    )


def evaluate(op: str, specs: list, widen: bool) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """The result, and the inputs that have a gradient. With `widen`, all values are computed in f64."""
    inputs = []

    def build(spec, place: int):
        if isinstance(spec, list):
            return [build(item, place) for item in spec]
        if not isinstance(spec, dict) or "is_nil" in spec:
            return None if isinstance(spec, dict) else spec
        if "dtype" not in spec:
            return spec
        x = torch.tensor(spec["values"]).to(DTYPES[spec["dtype"]]).view(spec["shape"])
        if place == INDEX_PLACES.get(op):
            if spec["dtype"] not in ("i32", "i64"):
                raise TypeError("no index")
            return x.long()
        if op in FLOATS_ONLY and not x.is_floating_point():
            raise TypeError("no float")
        inputs.append(x.clone().requires_grad_(x.is_floating_point() and not op.endswith("_")))
        return inputs[-1].double() if widen and place != MASK_PLACES.get(op) else inputs[-1]

    arguments = as_python(op, [build(spec, place) for place, spec in enumerate(specs)])
    if op in FLOATS_ONLY and any(map(is_number, arguments[:1] if "pool" in op else arguments)):
        raise TypeError("no tensor")
    keeps_type = (
        op in ("full_like", "masked_fill", "scatter", "pad")
        or op.endswith("_")
        and op[:-1] not in COMPARISONS + LOGICAL
    )
    if keeps_type and not all(holds(DTYPES[specs[0]["dtype"]], x) for x in filter(is_number, arguments)):
        raise ValueError("PyTorch would cut the number")
    return call(op, arguments), [x for x in inputs if x.requires_grad]


def outcome(op: str, specs: list) -> str:
    try:
        result, leaves = evaluate(op, specs, False)
        dtype = NAMES[result.dtype]
    except REFUSALS:
        try:
            result, leaves, dtype = evaluate(op, specs, True)[0].detach(), [], "any"
        except REFUSALS:
            return "refused"
    # On a CPU, PyTorch rounds operands to a 16-bit result's type first. We round once, as it does on a GPU.
    rounds_early = dtype in ("bf16", "f16") and op.rstrip("_") in (
        "add",
        "sub",
        "mul",
        "div",
        "pow",
        "floor_divide",
        *FLOATS_ONLY,
    )
    # Its gradient of an f32 clamp compares a 16-bit input in 16 bits, and so disagrees with its own result.
    # Its f32 gelu is several last places off, by an amount that depends on the processor.
    if rounds_early or dtype == "f32" and op in ("clamp", "gelu", "gelu_"):
        result, leaves = evaluate(op, specs, True)
        result = result.to(DTYPES[dtype])
    parts = [dtype, "x".join(map(str, result.shape)), text(result)]
    if result.requires_grad:
        with contextlib.suppress(RuntimeError):  # PyTorch has no gradient for a bool exponent.
            result.sum().backward()
            parts += [text(x.grad) if x.grad is not None else "" for x in leaves]
    return "|".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gpuhost", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    command = [args.gpuhost.resolve(), "run", "tests/reference/dump_mixed_cases.lua", "-d", "cpu"]
    cases = json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)
    numbers: dict[str, int] = {}
    lines = []
    for case in cases:
        found = (numbers.setdefault(outcome(case["op"], specs), len(numbers) + 1) for specs in case["calls"])
        lines.append(f"{case['op']}: {' '.join(map(str, found))}")
    args.output.write_text("\n".join([*numbers, *lines, ""]))
    print(f"{sum(len(case['calls']) for case in cases)} mixed cases from PyTorch {torch.__version__} in {args.output}")


if __name__ == "__main__":
    main()
