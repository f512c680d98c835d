"""Predicts three changes to profile_step.lua on the CPU from a trace of the unchanged step, and then makes them."""

import json
import statistics
import subprocess
import tempfile

GPUHOST, CHANGES, ROUNDS, STEPS = "build/gpuhost", "tests/bench/changes", 5, 3


def ask(*words):
    done = subprocess.run([GPUHOST, *words, "--format", "json"], capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def trace(path, *words):
    ask("run", "profile_step.lua", "-d", "cpu", "--steps", str(STEPS), "-o", path, "--force", *words)


def step_ms(path, speedup=None):
    return ask("predict", path, "--speedup", speedup or "all=1")["predicted_ns"] / STEPS / 1e6


def main(folder):
    factor = ask("run", f"{CHANGES}/head_alone.lua", "-d", "cpu")["metrics"]["factor"]
    speedups = {"frozen_head": "lm_head=1.5", "bf16_head": f"lm_head={factor:.2f}", "sgd": "muon=inf"}
    before, after = f"{folder}/before.sqlite", f"{folder}/after.sqlite"
    print(f"Milliseconds for each traced step: medians of {ROUNDS} rounds of {STEPS} steps")
    for name, speedup in speedups.items():
        rounds = []
        for _ in range(ROUNDS):
            trace(before)
            trace(after, "--with", f"{CHANGES}/{name}.lua")
            rounds.append((step_ms(before), step_ms(before, speedup), step_ms(after)))
        plain, predicted, measured = (statistics.median(column) for column in zip(*rounds, strict=True))
        print(
            f"{name:12} --speedup {speedup:13} before {plain:4.0f}  predicted {predicted:4.0f}  "
            f"measured {measured:4.0f}  gain {1 - measured / plain:5.1%}  error {predicted / measured - 1:+5.1%}"
        )


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)
