"""Compares SmolLM2-135M-Instruct in gpuhost and in transformers: tokens, f32 logits and greedy text.

python tests/reference/llama_compare.py build/gpuhost SHAKESPEARE.txt
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

PROMPT_TOKENS, NEW_TOKENS, LIMIT = 1500, 48, 1e-3
CHAT = [{"role": "user", "content": "Why is a GPU's decoding bound by memory? Répondez en 3 phrases 🙂"}]


def main() -> None:
    gpuhost, shakespeare = sys.argv[1:]
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    with tempfile.TemporaryDirectory() as scratch:
        chat, outputs = Path(scratch, "chat.txt"), Path(scratch, "outputs.safetensors")
        chat.write_text(tokenizer.apply_chat_template(CHAT, tokenize=False, add_generation_prompt=True))
        script = Path(__file__).with_name("llama_outputs.lua")
        options = ["--weights", folder, "--texts", shakespeare, "--texts", chat, "--to", outputs]
        subprocess.run(
            [gpuhost, "run", script, "-d", "cpu", "--no-report", "--count", str(NEW_TOKENS), *options], check=True
        )
        ours, texts = load_file(outputs), [Path(shakespeare).read_text(), chat.read_text()]

    for number, text in enumerate(texts, 1):
        ids = tokenizer(text, return_tensors="pt", verbose=False).input_ids
        assert ids[0].tolist() == ours[f"ids{number}"].tolist(), "the tokens differ"
        prompt = ids[:, :PROMPT_TOKENS]
        with torch.no_grad():
            difference = (model(prompt).logits - ours[f"logits{number}"]).abs().max().item()
        mask = torch.ones_like(prompt)
        greedy = model.generate(prompt, attention_mask=mask, do_sample=False, max_new_tokens=NEW_TOKENS)[
            0, -NEW_TOKENS:
        ]
        print(f"{ids.numel()} tokens agree; the logits of {prompt.numel()} differ by at most {difference:.2g}")
        assert difference <= LIMIT
        for mode in ("eager", "graph"):
            assert greedy.tolist() == ours[f"{mode}{number}"].tolist(), f"the {mode} text differs"
        print(f"the same greedy text, eager and as a graph: {tokenizer.decode(greedy)!r}")


if __name__ == "__main__":
    main()
