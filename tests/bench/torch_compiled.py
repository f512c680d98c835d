"""The reference nanochat under torch.compile, divided as the original is: the model, AdamW, and Muon's update."""

from collections.abc import Callable

import torch
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

import nanochat


def compiled(function: Callable) -> Callable:
    """A graph break is an error here, since it would slow the peer unseen."""
    return torch.compile(function, dynamic=False, fullgraph=True)


def window_blocks(window: int, length: int, device: torch.device) -> BlockMask:
    def is_seen(batch: torch.Tensor, head: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        return (query >= key) & (query - key <= window)

    return create_block_mask(is_seen, None, None, length, length, device=device)


class FlexModel(nanochat.Model):
    """Windows go to FlexAttention, which skips the blocks that SDPA would only mask. Its gradient needs a GPU."""

    def __init__(self, config: nanochat.Config, params: dict[str, torch.Tensor]) -> None:
        super().__init__(config, params)
        self.blocks = {window: window_blocks(window, config.sequence_len, self.cos.device) for window in self.masks}

    def attention(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, window: int) -> torch.Tensor:
        if window not in self.blocks:
            return super().attention(q, k, v, window)
        is_grouped = self.config.n_head != self.config.n_kv_head
        return flex_attention(q, k, v, block_mask=self.blocks[window], enable_gqa=is_grouped)


def adamw_update(count: torch.Tensor, grads: list[torch.Tensor], states: list[tuple]) -> None:
    """The step's number is a tensor, so that no step is compiled again. Arithmetic is f32 whatever is stored."""
    count.add_(1)
    for grad, (weight, mean, square, lr, beta1, beta2, eps, decay) in zip(grads, states):  # noqa: B905
        new_mean = beta1 * mean.float() + (1 - beta1) * grad.float()
        new_square = beta2 * square.float() + (1 - beta2) * grad.float().square()
        direction = new_mean / (1 - beta1**count) / ((new_square / (1 - beta2**count)).sqrt() + eps)
        weight.copy_(weight.float() * (1 - lr * decay) - lr * direction)
        mean.copy_(new_mean)
        square.copy_(new_square)


class CompiledOptimizer(nanochat.Optimizer):
    def __init__(self, model: nanochat.Model, rates: dict[str, float]) -> None:
        super().__init__(model, rates)
        pairs = [(weight, group) for group in self.adamw.param_groups for weight in group["params"]]
        states = [
            (w.detach(), torch.zeros_like(w), torch.zeros_like(w), g["lr"], *g["betas"], g["eps"], g["weight_decay"])
            for w, g in pairs
        ]
        count, update = torch.zeros((), device=model.cos.device), compiled(adamw_update)
        self.adamw_step = lambda: update(count, [weight.grad for weight, _ in pairs], states)
        self.muon_update = compiled(nanochat.muon_update)
