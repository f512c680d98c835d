"""Writes a reference file for check_model.lua from the PyTorch model in nanochat.py.

python tests/reference/make_nanochat_fixture.py tests/fixtures/nanochat.safetensors
"""

import argparse
import dataclasses

import torch
from safetensors.torch import save_file

import nanochat

RATES = {"unembedding_lr": 0.004, "embedding_lr": 0.02, "scalar_lr": 0.03, "matrix_lr": 0.01, "weight_decay": 0.1}
SIZES = {"n_layer": 3, "n_head": 4, "n_kv_head": 2, "head_dim": 6, "vocab_size": 37, "sequence_len": 140}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output")
    for name, default in {**SIZES, "batch_size": 2, "window_pattern": "SL"}.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(default), default=default)
    args = parser.parse_args()
    torch.manual_seed(0)

    config = nanochat.Config(**{name: getattr(args, name) for name in SIZES}, window_pattern=args.window_pattern)
    params = nanochat.initial_parameters(config)
    for value in params.values():  # Fresh weights leave many gradients at zero, which would prove nothing.
        value.data += torch.randn_like(value) * (0.1 if value.dim() == 1 else 0.5 / value.size(1) ** 0.5)
    tokens, targets = torch.randint(config.vocab_size, (2, args.batch_size, config.sequence_len))
    targets[torch.rand(targets.shape) < 0.1] = -1

    model = nanochat.Model(config, params)
    optimizer = nanochat.Optimizer(model, RATES)
    tensors, losses = {"tokens": tokens.int(), "targets": targets.int()}, []

    def keep(prefix: str, values: dict[str, torch.Tensor]) -> None:
        tensors.update({prefix + name: value.detach().clone().contiguous() for name, value in values.items()})

    keep("param.", params)
    for step in range(1, 6):
        seen = {}
        loss = model.loss(tokens, targets, seen)
        loss.backward()
        losses.append(loss.item())
        if step == 1:
            keep("", {**seen, "loss": loss.view(1)})
            keep("grad.", {name: value.grad for name, value in params.items()})
        optimizer.step()
        if step == 3:
            keep("step3.", params)
    tensors["losses"] = torch.tensor(losses)

    derived = {"n_embd": config.n_embd, "padded_vocab_size": config.padded_vocab_size, "ignore_index": -1}
    derived |= {"batch_size": args.batch_size, "windows": ",".join(map(str, config.windows))}
    metadata = {**dataclasses.asdict(config), **derived, **RATES}
    save_file(tensors, args.output, {key: str(value) for key, value in metadata.items()})


if __name__ == "__main__":
    main()
