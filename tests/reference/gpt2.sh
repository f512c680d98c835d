#!/usr/bin/env bash
# gpt2.sh PYTHON: GPT-2 beside Hugging Face's, and train.lua over many steps. scripts/setup.sh test-full runs it.
set -euo pipefail
python=$1
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GPT2_FOLDER=${XDG_CACHE_HOME:-$HOME/.cache}/gpuhost/gpt2
export HF_HUB_DISABLE_PROGRESS_BARS=1 TRANSFORMERS_VERBOSITY=error PYTHONDONTWRITEBYTECODE=1
text=${GPUHOST_TEST_DATA:-../shared}/models/tinyshakespeare.txt

"$python" -m pip show --quiet transformers 2>/dev/null || "$python" -m pip install --quiet transformers
"$python" - <<'PYTHON'
import os
from huggingface_hub import snapshot_download

folder = os.environ["GPT2_FOLDER"]
names = ["model.safetensors", "config.json", "vocab.json", "merges.txt", "tokenizer.json", "tokenizer_config.json"]
if not all(os.path.exists(os.path.join(folder, name)) for name in names):
    snapshot_download("openai-community/gpt2", local_dir=folder, allow_patterns=names)
PYTHON

echo "== GPT-2 in other sizes"
while read -r -a sizes; do
  "$python" tests/reference/make_gpt2_fixture.py "$scratch/model.safetensors" "${sizes[@]}"
  for options in "-d cpu" "-d cpu --dtype=bf16" "-d cuda" "-d cuda --attention=fused"; do
    [[ $options == *cpu* || -d build/fake_cuda ]] || continue
    # shellcheck disable=SC2086 # They are several words.
    LD_LIBRARY_PATH=build/fake_cuda build/gpuhost run check_model.lua --reference "$scratch/model.safetensors" $options |
      grep -E 'MISS|^gpt2'
  done
done <<'SIZES'
--n-layer 1 --n-head 1 --n-embd 32 --vocab-size 128 --n-positions 2 --sequence-len 2 --batch-size 9 --grad-clip 0
--n-layer 11 --n-head 5 --n-embd 40 --vocab-size 301 --n-positions 140 --sequence-len 131 --batch-size 1 --eps 1e-8
SIZES

echo "== the tokenizer"
tests/reference/tokenizer.sh "$python"

if [[ ! -f $text ]]; then
  echo "skipped: the released model and learning, since there is no models/tinyshakespeare.txt in GPUHOST_TEST_DATA"
  [[ -z ${GPUHOST_SKIPS_FAIL:-} ]]
  exit
fi
echo "== GPT-2's file formats, and the released model"
"$python" tests/reference/compare_gpt2.py build/gpuhost "$GPT2_FOLDER" "$text"
echo "== learning, and memory over 1000 steps"
"$python" tests/reference/check_training.py build/gpuhost "$text"
