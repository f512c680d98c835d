"""Python runs this at start, as gpuhost record has put its folder first on PYTHONPATH.

It waits for the import of torch, imports nothing until then, and hands over to the user's own sitecustomize.
"""

import os
import sys

TYPE_CHECKING = False  # typing is slow to import.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

FOLDER = os.path.dirname(__file__)


def load_hook() -> None:
    sys.path.insert(0, FOLDER)
    try:
        import gpuhost_hook
    finally:
        sys.path.remove(FOLDER)
    gpuhost_hook.install()


class TorchFinder:
    """Finds torch as the other finders would, with a loader that loads the hook afterwards."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "torch":
            return None
        for finder in sys.meta_path:
            spec = finder is not self and hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                if hasattr(spec.loader, "path"):  # Such a loader serves this one module.
                    self.follow(spec.loader)
                return spec
        return None

    def follow(self, loader: object) -> None:
        def exec_module(module: "ModuleType") -> None:
            del vars(loader)["exec_module"]
            loader.exec_module(module)  # type: ignore[attr-defined]
            if self in sys.meta_path and os.path.isdir(FOLDER):  # The folder goes when the recording ends.
                sys.meta_path.remove(self)
                load_hook()

        vars(loader)["exec_module"] = exec_module


sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
if "torch" in sys.modules:
    load_hook()
else:
    sys.meta_path.insert(0, TorchFinder())

# If the user has none, this raises the very error that Python expects of a missing sitecustomize.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
