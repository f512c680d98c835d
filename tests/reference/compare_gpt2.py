"""Compares gpuhost's GPT-2 with Hugging Face's: the released 124M model, and a small one in every file format."""

import argparse
import contextlib
import copy
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, GPT2LMHeadModel

from make_gpt2_fixture import NO_DROPOUT, SIZES, adamw, loss_of, noisy_model

BATCH, LENGTH, STEPS, GREEDY_TOKENS, LIMIT = 2, 64, 10, 32, 1e-3
PROMPT = "The meaning of life is"
LLMC_PARTS = ["ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"]


def expect(what: str, difference: float, limit: float) -> None:
    print(f"{what}: {difference:.2e} (limit {limit:g})", flush=True)
    if not difference <= limit:
        raise SystemExit(f"MISS {what}")


def write_llmc(model: GPT2LMHeadModel, path: Path, dtype: torch.dtype) -> None:
    c, weights = model.config, model.transformer.state_dict()
    rows = -(-c.vocab_size // 128) * 128
    header = np.zeros(256, "<i4")
    version = 3 if dtype == torch.float32 else 5
    header[:8] = [20240326, version, c.n_positions, c.vocab_size, c.n_layer, c.n_head, c.n_embd, rows]
    parts = [weights["wte.weight"], torch.zeros(rows - c.vocab_size, c.n_embd), weights["wpe.weight"]]
    for part in LLMC_PARTS:
        parts += [weights[f"h.{i}.{part}.{kind}"].t() for kind in ("weight", "bias") for i in range(c.n_layer)]
    with path.open("wb") as file:
        file.write(header.tobytes())
        for values in [*parts, weights["ln_f.weight"], weights["ln_f.bias"]]:
            file.write(values.to(dtype).contiguous().view(torch.uint8).numpy().tobytes())


class Gpuhost:
    def __init__(self, program: str, scratch: Path) -> None:
        self.program, self.scratch = program, scratch

    def run(self, script: str, *options: object) -> str:
        command = [self.program, "run", "--device", "cpu", "--no-report", "-l", "warning", script, *map(str, options)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def outputs(self, weights: Path, tokens: torch.Tensor, prompt: list[int], count: int) -> dict[str, torch.Tensor]:
        inputs, outputs = self.scratch / "inputs.safetensors", self.scratch / "outputs.safetensors"
        save_file({"tokens": tokens.contiguous(), "prompt": torch.tensor(prompt)}, inputs)
        script = str(Path(__file__).with_name("gpt2_outputs.lua"))
        self.run(script, "--weights", weights, "--inputs", inputs, "--outputs", outputs, "--count", count)
        return load_file(outputs)

    def train(self, *options: object) -> list[float]:
        path = self.scratch / "train.sqlite"
        self.run("train.lua", "-o", path, "--force", "--val-share", 0, "--peak-tflops", 1, *options)
        with contextlib.closing(sqlite3.connect(path)) as file:
            return [row[0] for row in file.execute("SELECT value FROM metrics WHERE name = 'loss' ORDER BY step")]


@torch.no_grad()
def compare_formats(ours: Gpuhost) -> None:
    tokens = torch.randint(SIZES["vocab_size"], (2, 11))
    for name, dtype in {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}.items():
        model = noisy_model({**SIZES, "layer_norm_epsilon": 1e-5}).to(dtype)
        forms = [ours.scratch / f"{name}{ending}" for ending in ("-folder", "-shards", "-llmc.bin")]
        model.save_pretrained(forms[0])
        model.save_pretrained(forms[1], max_shard_size="10KB")
        if dtype == torch.float16:
            forms.pop()
        else:
            write_llmc(model, forms[2], dtype)
        expected = model.float()(tokens).logits
        for path in forms:
            expect(
                f"logits from {path.name}", (ours.outputs(path, tokens, [0], 0)["logits"] - expected).abs().max(), 1e-4
            )


def expect_logits(what: str, got: torch.Tensor, in_f32: torch.Tensor, in_f64: torch.Tensor) -> None:
    """Rounding can put transformers' own f32 logits beyond the limit, where an exact answer would fail against them."""
    expect(f"{what}, every logit against f64", (got - in_f64).abs().max(), LIMIT)
    own_error, difference = (in_f32 - in_f64).abs().amax(-1), (got - in_f32).abs().amax(-1)
    sound = own_error <= LIMIT
    expect(f"{what}, against f32 at {sound.sum()} of {sound.numel()} positions", difference[sound].max(), LIMIT)
    if not sound.all():
        print(f"  at the others {difference[~sound].max():.2e}, where that f32 is {own_error.max():.2e} from f64")


def compare_released(ours: Gpuhost, folder: Path, text_path: Path) -> None:
    model, tokenizer = GPT2LMHeadModel.from_pretrained(folder, **NO_DROPOUT), AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor(tokenizer(text_path.read_text()[:20000], verbose=False).input_ids)[: STEPS * BATCH * LENGTH + 1]
    inputs, targets = ids[:-1].view(STEPS, BATCH, LENGTH), ids[1:].view(STEPS, BATCH, LENGTH)
    prompt = tokenizer(PROMPT).input_ids

    with torch.no_grad():
        logits = model(inputs[0]).logits, copy.deepcopy(model).double()(inputs[0]).logits
        greedy = model.generate(torch.tensor([prompt]), max_new_tokens=GREEDY_TOKENS, do_sample=False)[0]
    got = ours.outputs(folder, inputs[0], prompt, GREEDY_TOKENS)
    expect_logits("124M", got["logits"], *logits)
    print(repr(tokenizer.decode(prompt + got["greedy"].tolist())))
    expect("124M, greedy tokens that differ", (got["greedy"] != greedy[len(prompt) :]).sum(), 0)
    write_llmc(model, ours.scratch / "gpt2_124M.bin", torch.float32)
    got = ours.outputs(ours.scratch / "gpt2_124M.bin", inputs[0], prompt, 0)
    expect_logits("124M from llm.c's format", got["logits"], *logits)

    optimizer, expected = adamw(model, 0.1, lr=1e-4, betas=(0.9, 0.95)), []
    for step in range(STEPS):
        loss = loss_of(model(inputs[step]).logits, targets[step])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        expected.append(loss.item())
    options = f"--steps {STEPS} --batch-size {BATCH} --seq-len {LENGTH} --warmup-steps 0 --sample-tokens 0"
    losses = ours.train("--init", folder, "--data", text_path, *options.split())
    print("losses:", " ".join(f"{loss:.4f}" for loss in losses))
    expect("124M, ten AdamW steps of train.lua", np.abs(np.array(losses) - np.array(expected)).max(), LIMIT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuhost")
    parser.add_argument("folder", type=Path, help="openai-community/gpt2")
    parser.add_argument("text", type=Path, help="tinyshakespeare.txt")
    args = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        ours = Gpuhost(args.gpuhost, Path(scratch))
        compare_formats(ours)
        compare_released(ours, args.folder, args.text)


if __name__ == "__main__":
    main()
