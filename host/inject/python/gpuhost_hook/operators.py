"""Turns on PyTorch's profiler in its NVTX mode, which sends each operator to the library as a range.

That profiler belongs to one thread, and to the autograd threads that work for it. So each thread switches its own.
"""

from __future__ import annotations

import ctypes
import enum
import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._C._autograd import _disable_profiler, _enable_profiler
from torch._C._profiler import ProfilerConfig, ProfilerState, _ExperimentalConfig

from . import library

REGISTER_STUBS = "_ZN5torch8profiler4impl19registerCUDAMethodsEPNS1_13ProfilerStubsE"
WITH_SHAPES = ProfilerConfig(ProfilerState.NVTX, True, False, False, False, False, _ExperimentalConfig())


class State(enum.Enum):
    OFF = enum.auto()
    ON = enum.auto()
    # PyTorch complains of a range that ends with no profiler, so the profiler stays until its ranges have ended.
    DRAINING = enum.auto()


class Profiler:
    """One thread's. It is freed on that thread, when the thread ends."""

    def __init__(self) -> None:
        self.state = State.OFF
        self.thread = threading.get_ident()

    def enter(self, state: State) -> None:
        if state is self.state:
            return
        if self.state is State.OFF:
            _enable_profiler(WITH_SHAPES, set())
            profiled_threads.add(self.thread)
        elif state is State.OFF:
            _disable_profiler()
            profiled_threads.discard(self.thread)
        if State.DRAINING in (state, self.state):
            torch.autograd._enable_record_function(state is not State.DRAINING)
        self.state = state

    def __del__(self) -> None:
        # When Python shuts down, this module has lost its names.
        if self.state.name != "OFF" and threading is not None and threading.get_ident() == self.thread:
            self.enter(State.OFF)


class ThisThread(threading.local):
    def __init__(self) -> None:
        self.profiler = Profiler()


this_thread = ThisThread()
profiled_threads: set[int] = set()
is_left_to_program = False


def is_in_backward() -> bool:
    """The autograd engine restores the thread's profiler after each node, so none can be switched there."""
    return bool(torch._C._current_graph_task_id() != -1)


def follow(is_recording: bool) -> None:
    """Switches this thread's profiler on or off, unless the program is using its own."""
    profiler = this_thread.profiler
    if is_recording and not is_left_to_program:
        if profiler.state is not State.OFF or not torch.autograd._profiler_enabled():
            profiler.enter(State.ON)
    elif profiler.state is not State.OFF:
        profiler.enter(State.DRAINING if library.is_in_operator() else State.OFF)
    if not is_left_to_program:
        torch.autograd.profiler._is_profiler_enabled = is_recording  # torch.compile names its kernels only then.


def stop() -> None:
    this_thread.profiler.enter(State.OFF)


def stand_in_for_nvtx() -> None:
    """For builds without CUDA, which refuse the NVTX mode. torch_stubs.c explains the trial."""
    register = ctypes.CDLL(torch._C.__file__)[REGISTER_STUBS]
    register(ctypes.c_void_p(library.begin_trial()))
    try:
        _enable_profiler(WITH_SHAPES, set())
        with torch.autograd.profiler.record_function("trial"):
            pass
        _disable_profiler()
    finally:
        has_passed = library.end_trial()
    if not has_passed:
        raise RuntimeError("its profiler's interface to NVTX has changed")


def giving_way(start: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(start)
    def start_theirs(*args: Any, **kwargs: Any) -> Any:
        global is_left_to_program
        is_left_to_program = True
        library.note_own_profiler()
        stop()
        return start(*args, **kwargs)

    return start_theirs


def taking_back(end: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(end)
    def end_theirs(*args: Any, **kwargs: Any) -> Any:
        global is_left_to_program
        is_left_to_program = False
        return end(*args, **kwargs)

    return end_theirs


def install() -> None:
    if torch.version.cuda is None:
        stand_in_for_nvtx()
    wrappers = {
        "_prepare_profiler": giving_way,
        "_enable_profiler": giving_way,
        "_enable_profiler_legacy": giving_way,
        "_disable_profiler": taking_back,
        "_disable_profiler_legacy": taking_back,
    }
    legacy = getattr(torch.autograd, "profiler_legacy", None)
    for module in (torch._C._autograd, torch.autograd, torch.autograd.profiler, legacy):
        for name, wrap in wrappers.items():
            if hasattr(module, name):
                setattr(module, name, wrap(getattr(module, name)))
