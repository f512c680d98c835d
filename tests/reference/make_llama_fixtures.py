"""Writes tiny random models of each family with transformers, and beside each what transformers computes with it.

python tests/reference/make_llama_fixtures.py tests/fixtures/llama
"""

import argparse
import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

SIZES = {
    "vocab_size": 40,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
# Each has its model_type and settings. "older" rewrites config.json as transformers 4 did.
KEPT = {
    "llama3": ("llama", {"head_dim": 8, "rope_parameters": LLAMA3, "tie_word_embeddings": True, "older": True}),
    "mistral": ("mistral", {"sliding_window": 5, "num_key_value_heads": 1, "shards": True}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 8, "rms_norm_eps": 1e-3}),
}
FURTHER = {
    "llama_biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "llama_odd": ("llama", {"hidden_size": 30, "num_attention_heads": 3, "num_key_value_heads": 1, "vocab_size": 333}),
    "llama_wide": ("llama", {"hidden_size": 256, "num_attention_heads": 2, "rope_parameters": LLAMA3}),
    "mistral_whole": ("mistral", {"sliding_window": None, "head_dim": 20, "older": True}),
    "mistral_window_1": ("mistral", {"sliding_window": 2, "num_attention_heads": 8, "num_key_value_heads": 1}),
    "qwen2_unused_window": ("qwen2", {"sliding_window": 4, "tie_word_embeddings": True, "older": True}),
    "qwen2_older_window": ("qwen2", KEPT["qwen2"][1] | {"older": True}),
    "qwen3_biases": ("qwen3", {"head_dim": 128, "attention_bias": True, "tie_word_embeddings": True}),
    "qwen3_window": ("qwen3", {"head_dim": 6, "use_sliding_window": True, "sliding_window": 3, "max_window_layers": 0}),
}


def rewrite_as_older(path: Path) -> None:
    settings = json.loads(path.read_text())
    scaling = settings.pop("rope_parameters")
    settings["rope_theta"] = scaling.pop("rope_theta")
    settings["rope_scaling"] = None if scaling["rope_type"] == "default" else scaling
    settings.pop("layer_types", None)
    path.write_text(json.dumps(settings, indent=2) + "\n")


def write(folder: Path, model_type: str, settings: dict) -> None:
    torch.manual_seed(0)
    settings = SIZES | settings
    is_older, has_shards = settings.pop("older", False), settings.pop("shards", False)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(model_type, **settings))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.normal_(float("norm" in name), 0.3 if parameter.dim() == 1 else 1.5 * parameter.size(1) ** -0.5)
    model.bfloat16().save_pretrained(folder, max_shard_size="6KB" if has_shards else "1GB")
    (folder / "generation_config.json").unlink()
    if is_older:
        rewrite_as_older(folder / "config.json")

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = torch.randint(settings["vocab_size"], (2, 13))
    inputs, targets = tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()
    logits = model(inputs).logits
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()).backward()
    greedy = model.generate(inputs[:1, :7], do_sample=False, max_new_tokens=8)[0, 7:]
    expected = {"tokens": inputs, "targets": targets, "logits": logits.detach(), "greedy": greedy.clone()}
    expected["table_grad"] = model.model.embed_tokens.weight.grad
    save_file(expected, folder.with_suffix(".safetensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--all", action="store_true", help="also the configurations that are not kept")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    for name, (model_type, settings) in (KEPT | FURTHER if args.all else KEPT).items():
        write(args.output / name, model_type, settings)


if __name__ == "__main__":
    main()
