"""PyTorch's form of convolution, pooling and batch norm."""

import torch
from torch.nn import functional


def batch_norm(x: torch.Tensor, *tensors: torch.Tensor | None, **options: float) -> torch.Tensor:
    mean, variance, weight, bias = (*tensors, None, None, None, None)[:4]
    running = [None if statistic is None else statistic.detach() for statistic in (mean, variance)]
    return functional.batch_norm(x, *running, weight, bias, **options)


SPECIAL = {
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "conv2d": functional.conv2d,
    "max_pool2d": functional.max_pool2d,
    "avg_pool2d": functional.avg_pool2d,
    "batch_norm": batch_norm,
}
