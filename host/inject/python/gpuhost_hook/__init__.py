"""gpuhost record's hook for PyTorch: operators, modules and steps, with no edit to the program."""

from . import library


def install() -> None:
    """Call it once torch is imported. The program goes on whatever happens here."""
    settings = library.start()
    if settings is None:
        return
    try:
        from . import compiler, modules, operators, session, steps

        for module in (modules, operators, session, steps):
            compiler.leave_module_uncompiled(module)
        session.Session(settings).start()
    except Exception as error:
        import torch

        version = getattr(torch, "__version__", "of an unknown version")
        library.fail(library.encode(f"the hook does not fit PyTorch {version} (2.3 is the oldest): {error}"))
