"""The injected library's functions for this hook, from torch_calls.c and torch_stubs.c."""

from __future__ import annotations

import ctypes
import enum
import os
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int64, c_uint, c_void_p
from typing import Any, NamedTuple

PATH = os.path.join(os.path.dirname(__file__), "..", "..", "libgpuhost-inject.so")
keeping_gil, releasing_gil = ctypes.PyDLL(PATH), ctypes.CDLL(PATH)


def bind(library: ctypes.CDLL, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    function = library["gh_hook_" + name]
    function.restype = result
    if parameters:  # Without them a call is quicker, and ints are C's.
        function.argtypes = parameters
    return function


class Window(enum.IntEnum):
    """gh_window_kind."""

    WHOLE = 0
    PROFILER_CALLS = 1
    STEPS = 2
    SWITCHED = 3


class Settings(NamedTuple):
    window: Window
    first_step: int
    last_step: int


def start() -> Settings | None:
    """None if this process cannot be recorded."""
    window, first, last = c_uint(), c_int64(), c_int64()
    has_started = bind(keeping_gil, "start", c_bool)(*map(ctypes.byref, (window, first, last)))
    return Settings(Window(window.value), first.value, last.value) if has_started else None


def step_count() -> c_int64:
    """This process's count of steps, to be set without the cost of a call."""
    address = bind(keeping_gil, "step_count", c_void_p)()
    return c_int64.from_address(address) if address else c_int64()


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


# Tells the user why operators are missing.
fail = bind(keeping_gil, "fail", None, c_char_p)
note_own_profiler = bind(keeping_gil, "note_own_profiler", None)

# How often the window has opened or closed, so odd while it is open.
switches = bind(keeping_gil, "switches", c_uint)
# Takes the last count seen, and a patience in nanoseconds that is negative for no end.
await_switch = bind(releasing_gil, "await_switch", None, c_uint, c_int64)
switch = bind(releasing_gil, "switch", None, c_bool)

# Whether this thread is inside an operator or range that PyTorch's profiler pushed.
is_in_operator = bind(keeping_gil, "is_in_operator", c_bool)
intern_name = bind(keeping_gil, "name", c_uint, c_char_p)
push_module = bind(keeping_gil, "push_module", None)
pop_module = bind(keeping_gil, "pop_module", None)
# Takes the step's number, start and end, by time.monotonic_ns. One that began before the window is only counted.
add_step = bind(keeping_gil, "add_step", None, c_int64, c_int64, c_int64)

begin_trial = bind(keeping_gil, "begin_trial", c_void_p)
end_trial = bind(keeping_gil, "end_trial", c_bool)
