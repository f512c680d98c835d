#!/usr/bin/env bash
# llama.sh PYTHON: Llama and its kin beside transformers. scripts/setup.sh test-full runs it.
set -euo pipefail
python=$1
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
GPUHOST_RUNS=$(mktemp -d)
trap 'rm -rf "$GPUHOST_RUNS"' EXIT
export GPUHOST_RUNS GPUHOST_LLAMA_FIXTURES=$GPUHOST_RUNS/models

echo "== tiny models in many configurations"
"$python" tests/reference/make_llama_fixtures.py "$GPUHOST_LLAMA_FIXTURES" --all
build/gpuhost run tests/run.lua --device cpu --specs tests/models/llama_spec.lua | tail -n +2
if [[ -d build/fake_cuda ]]; then
  LD_LIBRARY_PATH=build/fake_cuda build/gpuhost run tests/run.lua --device cuda --specs tests/models/llama_spec.lua | tail -n +2
fi

echo "== SmolLM2-135M-Instruct"
"$python" tests/reference/llama_compare.py build/gpuhost "${GPUHOST_TEST_DATA:-../shared}/models/tinyshakespeare.txt"
