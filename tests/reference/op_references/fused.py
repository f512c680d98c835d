"""PyTorch's form of the operators that do the work of several."""

import torch.nn.functional as F

from .basic import rotary


def rms_norm(x, eps):
    return F.rms_norm(x, x.shape[-1:], None, eps)


def rotary_rms_norm(x, cos, sin, inverse=False, eps=2**-23, gain=1):
    return gain * rms_norm(rotary(x, cos, sin, inverse), eps)


def weighted_sum_rms_norm(a, x, b, y, eps=2**-23):
    return a * x + b * y, rms_norm(a * x + b * y, eps)


SPECIAL = {
    "rotary_rms_norm": rotary_rms_norm,
    "weighted_sum": lambda a, x, b, y: a * x + b * y,
    "weighted_sum_rms_norm": weighted_sum_rms_norm,
}
