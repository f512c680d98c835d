#!/usr/bin/env bash
# tokenizer.sh PYTHON: checks the tokenizer with GPT-2's own vocab.json and merges.txt, from the folder GPT2_FOLDER.
# PYTHON needs Hugging Face's transformers. Shakespeare is models/tinyshakespeare.txt in GPUHOST_TEST_DATA.
set -euo pipefail
python=$1
gpt2=$(realpath "${GPT2_FOLDER:?must name the folder with vocab.json and merges.txt}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

echo "== the tokenizer against known ids and Hugging Face's tokenizers"
"$python" tests/reference/compare_tokenizer.py build/gpuhost "$gpt2" "$scratch"

echo "== tokenizer.json against tokenizers and transformers"
text=${GPUHOST_TEST_DATA:-../shared}/models/tinyshakespeare.txt
long_texts=()
[[ ! -f $text ]] || long_texts+=("$text")
"$python" tests/reference/compare_tokenizer_json.py build/gpuhost "${long_texts[@]}"

echo "== llm.c's Shakespeare files"
if [[ ! -f $text ]]; then
  echo "skipped: there is no $text"
  [[ -z ${GPUHOST_SKIPS_FAIL:-} ]]
  exit
fi
build/gpuhost run tokenize.lua --input "$text" --tokenizer "$gpt2" --documents paragraphs \
  --to "$scratch/train.bin" --val-to "$scratch/val.bin"
build/gpuhost run tokenize.lua --input "$text" --tokenizer "$gpt2" --to "$scratch/whole.bin" | grep ': 338025 tokens'
cd "$scratch"
sha256sum --check <<'HASHES'
8a70606be574040c26d225694f5f9759973b419852d22f7fe5c118e1b359dcc8  train.bin
fe99db720dc7c83e694806d4e047a952909411da1daccde4ccc2e55f40882a62  val.bin
HASHES
