"""PyTorch's form of the operators that sort, scan and move single elements by index."""

from collections.abc import Callable

import torch
import torch.nn.functional as F


def sort(x, axis=-1, descending=False):
    return tuple(x.sort(dim=axis, descending=descending, stable=True))


def topk(x, k, axis=-1, largest=True):
    """PyTorch's topk leaves the order of ties open, and ours is that of a stable sort."""
    values, positions = (part.narrow(axis, 0, k) for part in sort(x, axis, largest))
    assert x.dtype == torch.bool or values.equal(x.topk(k, axis, largest).values)
    return values, positions


def indexing(name: str) -> Callable:
    """Several threads would write repeated positions in any order, where ours keeps the last."""

    def run(x, axis, index, *source):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        result = getattr(x, name)(axis, index.long(), *source)
        torch.set_num_threads(threads)
        return result

    return run


def remainder(a, b):
    """PyTorch has no gradient for a number's remainder."""
    return torch.remainder(
        a if torch.is_tensor(a) else torch.tensor(a, dtype=torch.float64).to(torch.result_type(a, b)), b
    )


SPECIAL = {
    "floor_divide": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "gather": indexing("gather"),
    "index_copy": indexing("index_copy"),
    "pad": lambda x, amounts, value=0: F.pad(x, amounts, value=value),
    "remainder": remainder,
    "scatter": indexing("scatter"),
    "scatter_add": indexing("scatter_add"),
    "sort": sort,
    "topk": topk,
    "var": lambda x, axes=None, **options: torch.var(x, axes, **options),
}
