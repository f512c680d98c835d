"""Makes each call of an nn.Module a range, by standing in for Module.__call__ while that is needed."""

from __future__ import annotations

import contextlib
import enum
import threading
import weakref
from collections.abc import Callable
from typing import Any

from torch.nn import Module, ModuleDict, ModuleList

from . import library
from .compiler import is_compiling
from .library import pop_module, push_module


class Watch(enum.Enum):
    NONE = enum.auto()
    OUTERMOST = enum.auto()
    ALL = enum.auto()


class ThisThread(threading.local):
    is_inside = False


MODULE_MARK = "\x1d"  # GH_MODULE_MARK

call_module = Module.__call__
this_thread = ThisThread()
watching = Watch.NONE
around_outermost: Callable[[Module], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext

names: dict[int, int] = {}  # the library's, by a module's id
references: dict[int, weakref.ref[Module]] = {}
outermost_classes: set[type] = set()
exempt_classes: set[type] = set()
exempted_roots: set[int] = set()


def give_name(module: Module, path: str) -> None:
    """Names a module, and those inside it, as in "h.0 (Block)": the path from its holder, and its class."""
    key = id(module)
    if key in names:
        return

    def forget(_: object, names: dict[int, int] = names, references: dict[int, Any] = references) -> None:
        del names[key], references[key]

    kind = type(module).__name__
    label = f"{path} ({kind})" if path else kind
    names[key] = library.intern_name(library.encode(MODULE_MARK + kind + MODULE_MARK + label))
    references[key] = weakref.ref(module, forget)
    prefix = path + "." if path and isinstance(module, (ModuleList, ModuleDict)) else ""  # These are never called.
    for attribute, child in list(module._modules.items()):
        if isinstance(child, Module):
            give_name(child, prefix + attribute)


def exempt_inner_classes(root: Module) -> None:
    """Gives the modules inside this one PyTorch's own __call__, so that waiting for a step costs them nothing."""
    outermost_classes.add(type(root))
    exempted_roots.add(id(root))
    for kind in {type(module) for module in root.modules()}:
        if kind.__call__ is __call__ and not any(issubclass(outer, kind) for outer in outermost_classes):
            exempt_classes.add(kind)
            kind.__call__ = call_module


def __call__(self: Module, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling():
        return call_module(self, *args, **kwargs)
    if not this_thread.is_inside:
        with around_outermost(self):
            if watching is Watch.OUTERMOST and id(self) not in exempted_roots:
                exempt_inner_classes(self)
            this_thread.is_inside = True
            try:
                return __call__(self, *args, **kwargs)
            finally:
                this_thread.is_inside = False
    if watching is not Watch.ALL:
        return call_module(self, *args, **kwargs)
    if id(self) not in names:
        give_name(self, "")
    push_module(names[id(self)])
    try:
        return call_module(self, *args, **kwargs)
    finally:
        pop_module()


def watch(which: Watch) -> None:
    global watching
    if which is watching:
        return
    watching = which
    while exempt_classes:
        delattr(exempt_classes.pop(), "__call__")
    exempted_roots.clear()
    if Module.__call__ in (call_module, __call__):  # Another's wrapper stays.
        Module.__call__ = call_module if which is Watch.NONE else __call__
