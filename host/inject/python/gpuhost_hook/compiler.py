"""Keeps the hook out of torch.compile's way, so that a program compiles to the same graphs with it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType, ModuleType

import torch

# True only in the code that torch.compile traces.
is_compiling: Callable[[], bool] = torch.compiler.is_dynamo_compiling


def leave_uncompiled(code: CodeType) -> None:
    """What the code calls is still compiled."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        frames.set_code_exec_strategy(
            code, frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
        )
    else:  # before PyTorch 2.7
        frames.skip_code(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            leave_uncompiled(constant)


def leave_module_uncompiled(module: ModuleType) -> None:
    own = [value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__]
    methods = [member for value in own if inspect.isclass(value) for member in vars(value).values()]
    for function in filter(inspect.isfunction, own + methods):
        if function.__module__ == module.__name__:
            leave_uncompiled(function.__code__)
