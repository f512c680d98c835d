"""flops.py GPUHOST: the FLOPs that gpuhost works out from a CPU trace, beside FlopCounterMode's for the same step.

The models have their published sizes and random weights. Only the operators that PyTorch counts are compared.
"""

import json
import subprocess
import sys
import tempfile

import torch
import transformers
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

TOKENS, IMAGES = torch.randint(0, 1000, (2, 96)), torch.randn(2, 3, 224, 224)
SMOLLM2 = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
}
RESNET_18 = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}


def models():
    for attention in ("eager", "sdpa"):
        chosen = {"attn_implementation": attention}
        yield f"GPT-2, {attention}", transformers.GPT2LMHeadModel(transformers.GPT2Config(**chosen)), TOKENS
        llama = transformers.LlamaConfig(**SMOLLM2, **chosen)
        yield f"SmolLM2, {attention}", transformers.LlamaForCausalLM(llama), TOKENS
        yield f"ViT, {attention}", transformers.ViTForImageClassification(transformers.ViTConfig(**chosen)), IMAGES
    yield "ResNet-18", transformers.ResNetForImageClassification(transformers.ResNetConfig(**RESNET_18)), IMAGES


def compare(gpuhost, model, batch):
    with FlopCounterMode(display=False) as counter:
        model(batch).logits.sum().backward()
    expected = {str(op).replace(".", "::"): flops for op, flops in counter.get_flop_counts()["Global"].items()}
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as profiler:
        model(batch).logits.sum().backward()
    with tempfile.NamedTemporaryFile(suffix=".json") as trace:
        profiler.export_chrome_trace(trace.name)
        printed = subprocess.check_output([gpuhost, "report", trace.name, "--by", "op", "--format", "json"])
    found = {row["name"]: row["flops"] for row in json.loads(printed)["rows"]}
    return expected, {name: found.get(name) for name in expected}


def main():
    misses = 0
    for name, model, batch in models():
        expected, found = compare(sys.argv[1], model, batch)
        agrees = expected == found and len(expected) > 0
        misses += not agrees
        print(f"{name}: {sum(expected.values()):,} FLOPs in {', '.join(expected)}", "" if agrees else f"MISS {found}")
    sys.exit(misses)


main()
