"""Finds a program's steps: from its optimizers or, while it has none, from its outermost modules."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

import torch

from . import library
from .compiler import is_compiling


class Steps:
    def __init__(self, before_step: Callable[[int], None]) -> None:
        self.before_step = before_step
        self.number = 0
        self.count = library.step_count()
        self.start_ns: int | None = None
        self.end_ns: int | None = None  # if nothing more of the step is to come
        self.members: set[int] = set()  # the optimizers that have stepped in it, or the modules that were called
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # that end a step
        self.has_optimizer = False
        self.awaits_forward = False
        self.open_calls = 0  # of optimizers, or of outermost modules
        self.quiet_until = 0.0  # a step with a lower number lies outside the window
        self.lone_optimizer = 0  # its id, once one optimizer has made a step alone

    def begin(self) -> None:
        self.members.clear()
        self.before_step(self.number)
        self.start_ns, self.end_ns = monotonic_ns(), None

    def finish(self) -> None:
        if self.start_ns is not None:
            library.add_step(self.number, self.start_ns, self.end_ns or monotonic_ns())
            self.number, self.start_ns = self.number + 1, None

    def finish_at_exit(self) -> None:
        """What follows an optimizer's last step is no step."""
        if self.members or not self.has_optimizer:
            self.finish()

    def add_optimizer(self, optimizer: object) -> None:
        self.optimizers[id(optimizer)] = optimizer
        self.lone_optimizer = 0
        if not self.has_optimizer:
            if self.number > 0:  # One call alone was a trial of the model.
                self.finish()
            self.has_optimizer, self.awaits_forward, self.open_calls = True, True, 0
            self.begin()

    def enter_optimizer(self, optimizer: object) -> None:
        """If an optimizer steps twice before another has stepped at all, steps no longer wait for that other."""
        if self.open_calls == 0 and id(optimizer) in self.members:
            for idle in set(self.optimizers) - self.members:
                self.optimizers.pop(idle, None)
            end_ns = self.end_ns
            self.finish()
            self.begin()
            self.start_ns = end_ns
        self.open_calls += 1
        self.awaits_forward = False

    def leave_optimizer(self, optimizer: object) -> None:
        self.members.add(id(optimizer))
        self.open_calls -= 1
        self.end_ns = monotonic_ns()
        if self.open_calls == 0 and self.members.issuperset(self.optimizers):
            self.lone_optimizer = id(optimizer) if len(self.members) == 1 else 0
            self.finish()
            self.begin()

    def enter_module(self, module: torch.nn.Module) -> bool:
        """A step begins when a module is called a second time. Returns whether to call leave_module."""
        if not (module._modules or module._parameters):  # a loss, or a transform of the data
            return False
        if self.awaits_forward:  # The first step leaves out the set-up that follows the optimizer's.
            self.start_ns, self.awaits_forward = monotonic_ns(), False
        if self.has_optimizer:
            return False
        if self.open_calls == 0:
            if self.start_ns is None or id(module) in self.members:
                self.finish()
                self.begin()
            self.members.add(id(module))
        self.open_calls += 1
        return True

    def leave_module(self) -> None:
        """With gradients a backward pass may follow, so the step lasts until the next."""
        if not self.has_optimizer:
            self.open_calls -= 1
            self.end_ns = None if torch.is_grad_enabled() else monotonic_ns()


def counted(step: Callable[..., Any], steps: Steps) -> Callable[..., Any]:
    @functools.wraps(step)
    def counted_step(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return step(self, *args, **kwargs)
        if (
            steps.number + 1 < steps.quiet_until
            and id(self) == steps.lone_optimizer
            and not (steps.open_calls or steps.members)
        ):
            steps.open_calls = 1  # Outside the window a step is only counted, and every microsecond shows.
            try:
                return step(self, *args, **kwargs)
            finally:
                steps.count.value = steps.number = steps.number + 1
                steps.open_calls, steps.start_ns = 0, monotonic_ns()
        steps.enter_optimizer(self)
        try:
            return step(self, *args, **kwargs)
        finally:
            steps.leave_optimizer(self)

    return counted_step


def watch_optimizers(steps: Steps) -> None:
    """Wraps each optimizer's class. PyTorch's own hooks would end a step inside the range of Optimizer.step."""
    initialize = torch.optim.Optimizer.__init__
    wrapped: weakref.WeakSet[type] = weakref.WeakSet()

    @functools.wraps(initialize)
    def initialize_and_watch(self: Any, /, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        if is_compiling():
            return
        if type(self) not in wrapped:
            wrapped.add(type(self))
            type(self).step = counted(type(self).step, steps)
        steps.add_optimizer(self)

    torch.optim.Optimizer.__init__ = initialize_and_watch
