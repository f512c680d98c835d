"""PyTorch's form of the basic operators."""

from collections.abc import Callable

import torch
import torch.nn.functional as F

DTYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
}


def attention(q, k, v, causal=False, window=None, scale=None):
    age = torch.arange(k.size(2) - q.size(2), k.size(2))[:, None] - torch.arange(k.size(2))
    mask = (age >= 0) & (age <= window) if window is not None else age >= 0 if causal else None
    k, v = (x.repeat_interleave(q.size(1) // k.size(1), dim=1) for x in (k, v))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, attn_mask=mask, scale=scale)


def cross_entropy(logits, targets, softcap=None, **options):
    logits = logits if logits.dtype == torch.float64 else logits.float()
    logits = softcap * torch.tanh(logits / softcap) if softcap else logits
    loss = F.cross_entropy(logits.reshape(-1, logits.size(-1)), targets.long().flatten(), **options)
    return loss.view(targets.shape) if options.get("reduction") == "none" else loss


def rotary(x, cos, sin, inverse=False):
    low, high = x.chunk(2, dim=-1)
    sin = -sin if inverse else sin
    return torch.cat([low * cos - high * sin, high * cos + low * sin], dim=-1).to(x.dtype)


def extreme(name: str) -> Callable:
    return lambda a, b: getattr(torch, name)(a, torch.as_tensor(b))


def reduction(name: str) -> Callable:
    def reduce(x, axes=None, keepdim=False, dtype=None):
        wide = torch.float64 if x.dtype == torch.float64 else DTYPES.get(dtype)
        return getattr(torch, name)(x, axes, keepdim=keepdim, dtype=wide)

    return reduce


def convert(x, dtype):
    return x.to(torch.float64 if x.dtype == torch.float64 and DTYPES[dtype].is_floating_point else DTYPES[dtype])


# Operators that are not simply the tensor method of the same name.
SPECIAL = {
    "attention": attention,
    "cat": torch.cat,
    "cross_entropy": cross_entropy,
    "div": lambda a, b: a / b,
    "embedding": F.embedding,
    "gelu": F.gelu,
    "layer_norm": lambda x, weight=None, bias=None, eps=1e-5: F.layer_norm(x, x.shape[-1:], weight, bias, eps),
    "linear": F.linear,
    "logical_and": extreme("logical_and"),
    "logical_or": extreme("logical_or"),
    "maximum": extreme("maximum"),
    "mean": reduction("mean"),
    "minimum": extreme("minimum"),
    "pow": torch.pow,
    "relu_squared": lambda x: x.relu().square(),
    "rms_norm": lambda x, weight=None, eps=2**-23: F.rms_norm(x, x.shape[-1:], weight, eps),
    "rotary": rotary,
    "silu": F.silu,
    "slice": lambda x, axis, *bounds: x[(slice(None),) * axis + (slice(*bounds or [None]),)],
    "stack": torch.stack,
    "sub": lambda a, b: a - b,
    "sum": reduction("sum"),
    "to": convert,
    "where": lambda mask, a, b: torch.where(mask, float(a) if type(a) is type(b) is int else a, b),
}
