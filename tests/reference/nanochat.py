"""nanochat and its optimizer in eager PyTorch: the reference for fixtures and the peer for benchmarks."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F

RMS_EPS = 2.0**-23
POLAR_EXPRESS = [
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
]


@dataclass
class Config:
    n_layer: int
    n_head: int
    n_kv_head: int
    head_dim: int
    vocab_size: int
    sequence_len: int
    window_pattern: str = "SSSL"

    @property
    def n_embd(self) -> int:
        return self.n_head * self.head_dim

    @property
    def padded_vocab_size(self) -> int:
        return 64 * math.ceil(self.vocab_size / 64)

    @property
    def windows(self) -> list[int]:
        size = {"L": self.sequence_len, "S": 128 * math.ceil(self.sequence_len / 512)}
        letters = [self.window_pattern[i % len(self.window_pattern)] for i in range(self.n_layer - 1)]
        return [size[letter] for letter in [*letters, "L"]]


def initial_parameters(
    config: Config, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu"
) -> dict[str, torch.Tensor]:
    """The embedding tables have `dtype`, which the activations take from them; all other parameters are f32."""
    width, kv_width, rows = config.n_embd, config.n_kv_head * config.head_dim, config.padded_vocab_size
    bound = math.sqrt(3 / width)
    depth_fraction = torch.arange(config.n_layer) / max(config.n_layer - 1, 1)

    def uniform(low: float, high: float, *shape: int) -> torch.Tensor:
        return torch.empty(shape).uniform_(low, high)

    params = {
        "transformer.wte.weight": 0.8 * torch.randn(rows, width),
        "lm_head.weight": 0.001 * torch.randn(rows, width),
        "resid_lambdas": 1.15 - 0.10 * depth_fraction,
        "x0_lambdas": 0.20 - 0.15 * depth_fraction,
        "smear_gate.weight": uniform(0, 0.02, 1, 24),
        "smear_lambda": torch.zeros(1),
        "backout_lambda": torch.full((1,), 0.2),
    }
    for i in range(config.n_layer):
        layer = f"transformer.h.{i}."
        params[layer + "attn.c_q.weight"] = uniform(-bound, bound, width, width)
        params[layer + "attn.c_k.weight"] = uniform(-bound, bound, kv_width, width)
        params[layer + "attn.c_v.weight"] = uniform(-bound, bound, kv_width, width)
        params[layer + "attn.c_proj.weight"] = torch.zeros(width, width)
        params[layer + "mlp.c_fc.weight"] = uniform(-0.4 * bound, 0.4 * bound, 4 * width, width)
        params[layer + "mlp.c_proj.weight"] = torch.zeros(width, 4 * width)
        if (config.n_layer - 1 - i) % 2 == 0:
            params[f"value_embeds.{i}.weight"] = uniform(-bound, bound, rows, kv_width)
            params[layer + "attn.ve_gate.weight"] = uniform(0, 0.02, config.n_kv_head, 12)
    tables = ("transformer.wte.", "value_embeds.")
    return {
        name: value.to(device, dtype if name.startswith(tables) else torch.float32).requires_grad_()
        for name, value in params.items()
    }


def rms(x: torch.Tensor) -> torch.Tensor:
    return F.rms_norm(x, (x.size(-1),), eps=RMS_EPS)


def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return F.linear(x, weight.to(x.dtype))


class Model:
    def __init__(self, config: Config, params: dict[str, torch.Tensor]) -> None:
        self.config, self.params, self.windows = config, params, config.windows
        table = params["transformer.wte.weight"]
        position = torch.arange(config.sequence_len)
        frequency = 1.0 / 100000 ** (torch.arange(0, config.head_dim, 2) / config.head_dim)
        angle = torch.outer(position.float(), frequency)[None, :, None, :]
        self.cos, self.sin = angle.cos().to(table), angle.sin().to(table)
        age = (position[:, None] - position[None, :]).to(table.device)
        self.masks = {w: (age >= 0) & (age <= w) for w in config.windows if w < config.sequence_len}

    def rotate(self, x: torch.Tensor) -> torch.Tensor:
        low, high = x.chunk(2, dim=-1)
        return torch.cat([low * self.cos + high * self.sin, high * self.cos - low * self.sin], dim=-1)

    def attention(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, window: int) -> torch.Tensor:
        mask, is_grouped = self.masks.get(window), self.config.n_head != self.config.n_kv_head
        return F.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None, enable_gqa=is_grouped)

    def attend(self, i: int, a: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        config, params, layer = self.config, self.params, f"transformer.h.{i}.attn."
        heads = (*tokens.shape, -1, config.head_dim)
        q, k, v = (linear(a, params[f"{layer}c_{part}.weight"]).view(heads) for part in "qkv")
        if layer + "ve_gate.weight" in params:
            gate = 3 * torch.sigmoid(linear(a[..., :12], params[layer + "ve_gate.weight"]))
            v = v + gate.unsqueeze(-1) * F.embedding(tokens, params[f"value_embeds.{i}.weight"]).view(heads)
        q, k = 1.2 * rms(self.rotate(q)), 1.2 * rms(self.rotate(k))
        y = self.attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), self.windows[i])
        return linear(y.transpose(1, 2).flatten(2), params[layer + "c_proj.weight"])

    def loss(self, tokens: torch.Tensor, targets: torch.Tensor, seen: dict | None = None) -> torch.Tensor:
        """The mean loss. If given, `seen` receives the intermediate values that a reference file holds."""
        config, params = self.config, self.params
        e = rms(F.embedding(tokens, params["transformer.wte.weight"]))
        gate = params["smear_lambda"].to(e.dtype) * torch.sigmoid(linear(e[:, 1:, :24], params["smear_gate.weight"]))
        x = z = torch.cat([e[:, :1], e[:, 1:] + gate * e[:, :-1]], dim=1)
        for i in range(config.n_layer):
            x = params["resid_lambdas"][i] * x + params["x0_lambdas"][i] * z
            if seen is not None and i == 0:
                seen["act.block_in.0"] = x[0]
            x = x + self.attend(i, rms(x), tokens)
            hidden = F.relu(linear(rms(x), params[f"transformer.h.{i}.mlp.c_fc.weight"])).square()
            x = x + linear(hidden, params[f"transformer.h.{i}.mlp.c_proj.weight"])
            if seen is not None:
                seen[f"act.block_out.{i}"] = x[0]
            if i == config.n_layer // 2:
                x_mid = x
        logits = linear(rms(x - params["backout_lambda"].to(x.dtype) * x_mid), params["lm_head.weight"])
        logits = 15 * torch.tanh(logits[..., : config.vocab_size].float() / 15)
        if seen is not None:
            seen["logits"] = logits
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)


def muon_update(
    weights: torch.Tensor,
    grad: torch.Tensor,
    momentum: torch.Tensor,
    line_power: torch.Tensor,
    lr: float,
    weight_decay: float,
    dtype: torch.dtype,
) -> None:
    """Updates a stack of matrices and its state in place, with the products in `dtype`. Overwrites `grad`."""
    _, rows, columns = weights.shape
    x = grad.lerp_(momentum.lerp_(grad, 0.05), 0.95).to(dtype)
    x = x / (1.01 * x.norm(dim=(1, 2), keepdim=True) + 1e-6)
    for a, b, c in POLAR_EXPRESS:
        gram = x.mT @ x if rows > columns else x @ x.mT
        polynomial = b * gram + c * (gram @ gram)
        x = a * x + (x @ polynomial if rows > columns else polynomial @ x)
    x = x.float()
    line_power.copy_(0.9 * line_power + 0.1 * x.square().mean(dim=2 if rows >= columns else 1, keepdim=True))
    y = x * line_power.clamp_min(1e-10).rsqrt()
    z = y * (x.norm(dim=(1, 2), keepdim=True) / y.norm(dim=(1, 2), keepdim=True).clamp_min(1e-10))
    weights.sub_(lr * z + lr * weight_decay * weights * (z * weights >= 0))


class Optimizer:
    """PyTorch's AdamW outside the layers, and Muon on stacks of equally shaped matrices inside."""

    def __init__(self, model: Model, rates: dict[str, float], fused_adamw: bool = False) -> None:
        self.params, self.rates, self.dtype = model.params, rates, model.params["transformer.wte.weight"].dtype
        scale = math.sqrt(768 / model.config.n_embd)
        rows = [
            ("lm_head", rates["unembedding_lr"] * scale, 0.8, 0.96, 0.01),
            ("transformer.wte", rates["embedding_lr"] * scale, 0.8, 0.995, 0.001),
            ("value_embeds", rates["embedding_lr"] * scale / 2, 0.8, 0.995, 0.01),
            ("resid_lambdas", rates["scalar_lr"] / 100, 0.8, 0.95, 0.05),
            ("x0_lambdas", rates["scalar_lr"], 0.96, 0.95, 0.0),
            (("smear_", "backout_"), 0.2, 0.8, 0.95, 0.0),
        ]
        groups = [
            {"params": self.named(prefix), "lr": lr, "betas": (beta1, beta2), "weight_decay": decay}
            for prefix, lr, beta1, beta2, decay in rows
        ]
        self.adamw = torch.optim.AdamW(groups, eps=1e-10, fused=fused_adamw or None)
        self.stacks: dict[torch.Size, list[torch.Tensor]] = {}
        for matrix in self.named("transformer.h."):
            self.stacks.setdefault(matrix.shape, []).append(matrix)
        self.momentum, self.line_power = {}, {}
        for shape, stack in self.stacks.items():
            lines = (shape[0], 1) if shape[0] >= shape[1] else (1, shape[1])
            self.momentum[shape] = stack[0].new_zeros(len(stack), *shape)
            self.line_power[shape] = stack[0].new_zeros(len(stack), *lines)
        self.adamw_step, self.muon_update = self.adamw.step, muon_update

    def named(self, prefix: str | tuple[str, ...]) -> list[torch.Tensor]:
        return [value for name, value in self.params.items() if name.startswith(prefix)]

    def muon(self, shape: torch.Size, matrices: list[torch.Tensor]) -> None:
        grad, weights = torch.stack([m.grad for m in matrices]), torch.stack(matrices)
        lr, decay = self.rates["matrix_lr"] * math.sqrt(max(1, shape[0] / shape[1])), self.rates["weight_decay"]
        self.muon_update(weights, grad, self.momentum[shape], self.line_power[shape], lr, decay, self.dtype)
        torch._foreach_copy_(matrices, list(weights.unbind()))

    @torch.no_grad()
    def step(self) -> None:
        """Updates every parameter and releases the gradients."""
        self.adamw_step()
        for shape, matrices in self.stacks.items():
            self.muon(shape, matrices)
        for value in self.params.values():
            value.grad = None
