"""Times SmolLM2-135M's prefill and decoding in gpuhost, transformers and llama.cpp, in turn, and prints the ratios.

Run it with `scripts/setup.sh bench decode`. Every side reads a prompt of 512 tokens, and then decodes 64.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROMPT, STEPS, REPEATS = 512, 64, 3
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}
Rates = dict[str, float]  # prefill_tokens_per_s and decode_tokens_per_s


def time_transformers(folder: str, dtype: str, threads: int) -> Rates:
    """A bare loop with the cache and argmax, which is faster than `generate`."""
    import torch
    import transformers

    torch.set_num_threads(threads)
    types = {"f32": torch.float32, "bf16": torch.bfloat16}
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=types[dtype])
    prompt, prefills, decodes = torch.randint(model.config.vocab_size, (1, PROMPT)), [], []
    with torch.inference_mode():
        for steps in [8] + [STEPS] * REPEATS:
            start = time.perf_counter()
            output = model(prompt, use_cache=True, logits_to_keep=1)
            token = output.logits.argmax(-1)
            middle = time.perf_counter()
            for _ in range(steps):
                output = model(token, past_key_values=output.past_key_values, use_cache=True)
                token = output.logits.argmax(-1)
            prefills.append(PROMPT / (middle - start))
            decodes.append(steps / (time.perf_counter() - middle))
    return {
        "prefill_tokens_per_s": statistics.median(prefills[1:]),
        "decode_tokens_per_s": statistics.median(decodes[1:]),
    }


def write_gguf(folder: str, dtype: str, path: Path) -> None:
    """The weights as llama.cpp takes them, with no tokenizer. Only its speed is used, so q and k keep their order."""
    import gguf
    import torch
    from safetensors.torch import load_file

    config = json.loads(Path(folder, "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_file(Path(folder, "model.safetensors")).items():
        theirs = names.get_name(name, try_suffixes=(".weight",))
        if dtype == "bf16" and weight.dim() == 2:
            writer.add_tensor(theirs, weight.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(theirs, weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def printed_json(command: list, environment: dict[str, str]):
    done = subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def time_llama_cpp(program: str, model: Path, threads: int) -> Rates:
    """The better of its two kinds of attention."""
    command = [program, "-m", model, "-t", threads, "-r", REPEATS, "-o", "json", "-fa", "0,1"]
    prefills = printed_json([*command, "-p", PROMPT, "-n", 0], {})
    decodes = printed_json([*command, "-p", 0, "-n", STEPS, "-d", PROMPT], {})
    return {
        "prefill_tokens_per_s": max(statistics.median(test["samples_ts"]) for test in prefills),
        "decode_tokens_per_s": max(statistics.median(test["samples_ts"]) for test in decodes),
    }


def compare(args: argparse.Namespace, folder: str, dtype: str, scratch: str) -> None:
    shared = ["--weights", folder, "--dtype", dtype, "--threads", args.threads]
    ours = [args.gpuhost, "run", "profile_decode.lua", "-d", "cpu", "--format", "json", "--tokens", STEPS, *shared]
    # With a cache folder of its own, each run measures the bandwidth anew.
    fresh = lambda: {"GPUHOST_RUNS": scratch, "XDG_CACHE_HOME": tempfile.mkdtemp(dir=scratch)}  # noqa: E731
    model = Path(scratch, f"{dtype}.gguf")
    write_gguf(folder, dtype, model)
    sides = {
        "gpuhost": lambda: printed_json(ours, fresh())["metrics"],
        "gpuhost --graph": lambda: printed_json([*ours, "--graph"], fresh())["metrics"],
        "transformers": lambda: printed_json([sys.executable, __file__, *shared], TUNED_MALLOC),
        "llama.cpp": lambda: time_llama_cpp(args.llama_bench, model, args.threads),
    }
    if args.own_llama_bench:
        sides["own llama.cpp"] = lambda: time_llama_cpp(args.own_llama_bench, model, args.threads)
    rounds = [{name: run() for name, run in sides.items()} for _ in range(args.rounds)]

    print(f"\n{dtype}, {args.threads} threads, tokens a second")
    for phase in ("prefill", "decode"):
        key = f"{phase}_tokens_per_s"
        for name in sides:
            rates = [results[name][key] for results in rounds]
            line = f"{phase:<8} {name:<16} {statistics.median(rates):7.1f} ({', '.join(f'{r:.1f}' for r in rates)})"
            if name.startswith("gpuhost"):
                for peer in list(sides)[2:]:
                    line += f"  {statistics.median(r[name][key] / r[peer][key] for r in rounds):.2f} x {peer}"
                line += f"  {statistics.median(r[name][f'{phase}_efficiency'] for r in rounds):.0%} of the limit"
            print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuhost", default=str(Path(__file__).parents[2] / "build" / "gpuhost"))
    parser.add_argument("--llama-bench", default="llama-bench")
    parser.add_argument(
        "--own-llama-bench", default=os.environ.get("OWN_LLAMA_BENCH"), help="one built for this processor"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--dtype", choices=["f32", "bf16"], help="by default both")
    parser.add_argument("--weights", help="time only transformers, on this folder")
    args = parser.parse_args()
    if args.weights:
        print(json.dumps(time_transformers(args.weights, args.dtype, args.threads)))
        return

    from huggingface_hub import snapshot_download

    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        for dtype in [args.dtype] if args.dtype else ["f32", "bf16"]:
            compare(args, folder, dtype, scratch)


if __name__ == "__main__":
    main()
