"""exported_cases.py GPUHOST: scripts exported from CPU traces of PyTorch must run, and have the traces' own FLOPs.

The FLOPs of products are those that gh.bench counts as a case runs, beside the profiler's for matrices and
FlopCounterMode's for convolutions, whose backward pass the profiler does not count.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

TOKENS = torch.randint(0, 1000, (4, 96))
LLAMA = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
RESNET_18 = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
MATRICES, CONVOLUTIONS = ("aten::mm", "aten::addmm", "aten::bmm"), ("aten::convolution", "aten::convolution_backward")
# These must have a case wherever a trace has them.
EXPRESSED = re.compile(
    r"aten::(_scaled_dot_product_flash.*|native_(layer|batch)_norm.*|(max|avg)_pool2d_.*|avg_pool2d|_(log_)?softmax.*"
    r"|baddbmm|gather|scatter|scatter_add|index_(add|copy)|embedding|embedding_dense_backward|topk|sort|cumsum"
    r"|multinomial|var|remainder|floor_divide|constant_pad_nd|cat|(gelu|silu)(_backward)?|masked_fill|where|mul|add)"
)


def training(model, batch, labels):
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        model(batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def assorted():
    """The operators that have rows but are in none of the models."""
    x, images = torch.randn(64, 96, requires_grad=True), torch.randn(2, 8, 20, 20, requires_grad=True)
    index, rows = torch.randint(64, (64, 96)), torch.randperm(64)[:9]
    q, kv = torch.randn(2, 4, 24, 32, requires_grad=True), torch.randn(2, 2, 40, 32, requires_grad=True)
    results = [
        x @ x.t(),
        torch.baddbmm(x[None, :, :64], x[None], x.t()[None]),
        x.gather(0, index).scatter(0, index, x).scatter_add(1, index, x).scatter(0, index, 1.5),
        x.index_copy(0, rows, x[:9]).index_add(0, rows, x[:9]).index_select(0, rows),
        x.var(1, keepdim=True) + x.var(0, unbiased=False) + x.max(0)[0] + x.min() + x.argmax(1)[:, None],
        x.topk(5, 0, largest=False)[0].sort(descending=True)[0].cumsum(0),
        (1 - x % 3).clamp(-1, 0.5).sigmoid().reciprocal() + x.detach() // 2,
        torch.where(x > 0, x, 0.0).masked_fill(x < -1, -torch.inf).softmax(0),
        F.gelu(F.pad(x, (1, 2), value=0.5)),
        F.layer_norm(images, (20, 20)),
        F.avg_pool2d(F.conv2d(images, torch.randn(8, 1, 3, 5), padding=(1, 2), dilation=(2, 1), groups=8), 2),
        F.conv2d(images.to(memory_format=torch.channels_last), torch.randn(4, 8, 3, 3, requires_grad=True), stride=2),
        F.scaled_dot_product_attention(q, kv, kv, torch.rand(24, 40) > 0.1, enable_gqa=True),
    ]
    sum(result.sum() for result in results).backward()


def steps():
    yield "Assorted operators", assorted
    gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=4000))
    yield "GPT-2 step", training(gpt2, TOKENS, TOKENS)
    llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA, num_hidden_layers=3, vocab_size=8000))
    yield "Llama step", training(llama, TOKENS, TOKENS)
    sampling = {"max_new_tokens": 6, "min_new_tokens": 6, "do_sample": True, "top_k": 50, "top_p": 0.9}
    yield "Llama decode", lambda: llama.generate(TOKENS[:1, :32], **sampling)
    resnet = transformers.ResNetForImageClassification(transformers.ResNetConfig(**RESNET_18))
    yield "ResNet-18 step", training(resnet, torch.randn(2, 3, 224, 224), torch.zeros(2, dtype=torch.long))


def pytorchs_flops(step, trace):
    with FlopCounterMode(display=False) as counter:
        step()
    counted = {str(op).replace(".", "::"): flops for op, flops in counter.get_flop_counts()["Global"].items()}
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True, with_flops=True) as profiler:
        step()
    profiler.export_chrome_trace(str(trace))
    flops = {event.key: event.flops for event in profiler.key_averages() if event.key in MATRICES}
    return flops | {name: counted[name] for name in CONVOLUTIONS if name in counted}


def check(gpuhost, title, step, folder):
    def rows(*arguments):
        printed = subprocess.check_output([gpuhost, *arguments, "--format", "json", "-l", "error"], cwd=folder)
        return json.loads(printed)["rows"]

    expected = pytorchs_flops(step, folder / "trace.json")
    script = subprocess.check_output(
        [gpuhost, "export", folder / "trace.json", "--to", "lua", "--top", "0", "-l", "error"], text=True
    )
    (folder / "cases.lua").write_text(script)
    found = Counter()
    for row in rows("run", "cases.lua", "--budget-ms", "1", "--cache", "warm", "-o", "run.sqlite", "--force"):
        found[row["name"]] += (row["flops"] or 0) * row["params"]["calls"]

    misses = [f"{name}: {found[name]:,} for {flops:,}" for name, flops in expected.items() if found[name] != flops]
    stated = set(re.findall(r'name = "(\S+)",\n[^{]*flops = \d', script))
    misses += [f"{name} states its FLOPs" for name in stated & set(expected)]
    for row in rows("report", "trace.json", "--by", "op"):
        name = row["name"]
        if EXPRESSED.fullmatch(name) and name not in found:
            misses.append(f"{name} has no case")
        elif "_flash_" in name and found[name] != row["flops"]:
            misses.append(f"{name}: {found[name]:,} for the report's {row['flops']:,}")
    count, covered = re.search(r"(\d+) cases cover ([\d.]+)%", script).groups()
    misses += [] if expected else ["PyTorch counted no FLOPs"]
    misses += re.findall(r"gpuhost\s+(?:--\s+)?refuses[^\n]*", script)
    print(f"{title}: {count} cases cover {covered}%; {sum(expected.values()):,} FLOPs in {', '.join(expected)}")
    for miss in misses:
        print("  MISS", miss)
    return len(misses)


def check_real_traces(gpuhost, folder):
    """Each of other people's traces gives a script that passes a dry run, or says why it gives none."""
    traces = sorted(Path(os.environ.get("GPUHOST_TEST_DATA", "../shared")).resolve().glob("traces/kineto/*.json.gz"))
    script, misses = folder / "real.lua", 0
    for trace in traces:
        said = subprocess.run([gpuhost, "export", trace, "-o", script, "--force"], capture_output=True, text=True)
        if said.returncode == 0:
            subprocess.check_output([gpuhost, "run", script, "--dry-run", "-l", "error"], cwd=folder)
        covered = re.search(r"covers? ([\d.]+)%", said.stderr)
        is_enough = "qwen" not in trace.name or (covered and float(covered[1]) >= 90)
        if not is_enough or (said.returncode != 0 and "can be expressed as a benchmark" not in said.stderr):
            print("  MISS", trace.name, said.stderr)
            misses += 1
    print(f"{len(traces)} real traces in GPUHOST_TEST_DATA, {misses} missed")
    return misses


def main():
    gpuhost = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as folder:
        misses = sum(check(gpuhost, title, step, Path(folder)) for title, step in steps())
        sys.exit(min(misses + check_real_traces(gpuhost, Path(folder)), 100))


main()
