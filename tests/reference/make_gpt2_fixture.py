"""Writes a reference file for check_model.lua from Hugging Face's GPT-2.

python tests/reference/make_gpt2_fixture.py tests/fixtures/gpt2.safetensors
"""

import argparse

import torch
from safetensors.torch import save_file
from transformers import GPT2Config, GPT2LMHeadModel

SIZES = {"n_layer": 2, "n_head": 3, "n_embd": 24, "vocab_size": 37, "n_positions": 20, "layer_norm_epsilon": 1e-3}
RATES = {"lr": 2e-3, "beta1": 0.8, "beta2": 0.97, "eps": 1e-4, "weight_decay": 0.5, "grad_clip": 0.7}
NO_DROPOUT = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}


def adamw(model: GPT2LMHeadModel, weight_decay: float, **options: object) -> torch.optim.AdamW:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == 2], "weight_decay": weight_decay},
        {"params": [p for p in model.parameters() if p.dim() != 2], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, **options)


def loss_of(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)


def noisy_model(sizes: dict[str, float]) -> GPT2LMHeadModel:
    """Fresh biases are all 0 and fresh gains all 1, which would hide a mix-up among them."""
    model = GPT2LMHeadModel(GPT2Config(**sizes, **NO_DROPOUT, bos_token_id=0, eos_token_id=0))
    for value in model.parameters():
        value.data += torch.randn_like(value) * (0.1 if value.dim() == 1 else 0.8 / sizes["n_embd"] ** 0.5)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    for name, default in {**SIZES, **RATES, "batch_size": 2, "sequence_len": 17}.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(default), default=default)
    args = parser.parse_args()
    torch.manual_seed(0)

    model = noisy_model({name: getattr(args, name) for name in SIZES})
    params = dict(model.transformer.named_parameters())
    optimizer = adamw(model, args.weight_decay, lr=args.lr, betas=(args.beta1, args.beta2), eps=args.eps)
    tokens, targets = torch.randint(args.vocab_size, (2, args.batch_size, args.sequence_len))
    targets[:, 1:][torch.rand(args.batch_size, args.sequence_len - 1) < 0.1] = -1
    tensors, losses = {"tokens": tokens.int(), "targets": targets.int()}, []

    def keep(prefix: str, values: dict[str, torch.Tensor]) -> None:
        tensors.update({prefix + name: value.detach().clone().contiguous() for name, value in values.items()})

    keep("", params)
    for step in range(1, 6):
        logits = model(tokens).logits
        loss = loss_of(logits, targets)
        loss.backward()
        losses.append(loss.item())
        if step == 1:
            keep("", {"logits": logits, "loss": loss.view(1)})
            keep("grad.", {name: value.grad for name, value in params.items()})
        if args.grad_clip > 0:
            torch.nn.utils.clip_grad_norm_(model.parameters(), args.grad_clip)
        optimizer.step()
        optimizer.zero_grad()
    keep("step5.", params)
    tensors["losses"] = torch.tensor(losses)
    save_file(tensors, args.output, {key: str(value) for key, value in vars(args).items() if key != "output"})


if __name__ == "__main__":
    main()
