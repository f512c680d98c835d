"""Keeps operators, modules and steps in line with the library's window."""

from __future__ import annotations

import _thread
import atexit
import ctypes
import math
import os
import threading

import torch

from . import library, modules, operators
from .library import Settings, Window
from .modules import Watch
from .steps import Steps, watch_optimizers

RETRY_NS = 20_000_000


class OutermostCall:
    def __init__(self, session: Session, module: torch.nn.Module) -> None:
        self.session, self.module, self.is_of_step = session, module, False

    def __enter__(self) -> None:
        if not operators.is_in_backward():  # There, a checkpoint runs modules again.
            self.is_of_step = self.session.steps.enter_module(self.module)
            self.session.follow()

    def __exit__(self, *_: object) -> None:
        if self.is_of_step:
            self.session.steps.leave_module()


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.steps = Steps(self.before_step)
        self.main_switches = 0  # that the main thread has followed
        self.is_main_asked = False
        self.has_ended = False
        self.on_main = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self.follow_on_main)

    def start(self) -> None:
        operators.install()
        watch_optimizers(self.steps)
        modules.around_outermost = lambda module: OutermostCall(self, module)
        atexit.register(self.end)
        os.register_at_fork(after_in_child=self.start_in_child)
        self.follow()
        self.start_waiting()

    def start_waiting(self) -> None:
        if self.settings.window in (Window.SWITCHED, Window.PROFILER_CALLS):
            _thread.start_new_thread(self.await_switches, ())  # The program does not see it among its threads.

    def start_in_child(self) -> None:
        operators.profiled_threads.intersection_update([threading.get_ident()])
        self.is_main_asked = False
        if self.settings.window is not Window.WHOLE:
            self.steps.count = library.step_count()
            self.follow()
            self.start_waiting()

    def end(self) -> None:
        self.steps.finish_at_exit()
        self.has_ended = True
        operators.stop()

    def before_step(self, number: int) -> None:
        window, first, last = self.settings
        if window is Window.STEPS and first <= number <= last + 1:
            library.switch(number <= last)
        self.follow()

    def watch_modules(self, is_recording: bool) -> None:
        """Other threads learn of the window only when they call a module."""
        window, first, last = self.settings
        if is_recording:
            modules.watch(Watch.ALL)
        elif operators.profiled_threads or window is Window.STEPS and self.counts_modules(last):
            modules.watch(Watch.OUTERMOST)
        else:
            modules.watch(Watch.NONE)
        next_switch = first if window is Window.STEPS and self.steps.number <= last else math.inf
        self.steps.quiet_until = next_switch if modules.watching is Watch.NONE else 0

    def counts_modules(self, last_step: int) -> bool:
        return not self.steps.has_optimizer and self.steps.number <= last_step

    def follow(self) -> bool:
        """Brings this thread in line, if it can be now."""
        if self.has_ended or operators.is_in_backward():
            return self.has_ended
        is_recording = library.switches() % 2 == 1
        operators.follow(is_recording)
        self.watch_modules(is_recording)
        return True

    def follow_on_main(self, _: object) -> int:
        switches = library.switches()
        if self.follow():
            self.main_switches = switches
        self.is_main_asked = False
        return 0

    def await_switches(self) -> None:
        seen = library.switches()
        while not self.has_ended:
            is_behind = self.main_switches != seen
            if is_behind and not self.is_main_asked:
                self.is_main_asked = ctypes.pythonapi.Py_AddPendingCall(self.on_main, None) == 0
            library.await_switch(seen, RETRY_NS if is_behind else -1)
            if library.switches() != seen:
                seen = library.switches()
                self.watch_modules(seen % 2 == 1)
                if not self.steps.has_optimizer:  # Its modules were not watched all along.
                    self.steps.start_ns = None
