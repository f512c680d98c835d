#!/usr/bin/env bash
# compare.sh PYTHON: the checks that need PyTorch itself. scripts/setup.sh test-full runs them.
set -euo pipefail
python=$1
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GPUHOST_POISON_MEMORY=1
gpuhost=(build/gpuhost run --device cpu)

echo "== every operator case, the large ones too, against fresh results"
"$python" tests/reference/make_op_fixtures.py build/gpuhost "$scratch/ops" --large
for threads in 1 3; do
  GPUHOST_OP_FIXTURES=$scratch/ops "${gpuhost[@]}" --threads "$threads" tests/run.lua \
    --specs tests/tensor/ops_spec.lua | tail -n +2
done
fake_gpu=(env LD_LIBRARY_PATH=build/fake_cuda build/gpuhost run --device cuda)
if [[ -d build/fake_cuda ]]; then
  GPUHOST_OP_FIXTURES=$scratch/ops "${fake_gpu[@]}" tests/run.lua --specs tests/tensor/ops_spec.lua | tail -n +2
fi

echo "== every mix of tensors and numbers, against fresh results"
"$python" tests/reference/make_mixed_fixtures.py build/gpuhost "$scratch/mixed.txt"
export GPUHOST_MIXED_FIXTURES=$scratch/mixed.txt
"${gpuhost[@]}" tests/run.lua --specs tests/tensor/mixed_spec.lua | tail -n +2
if [[ -d build/fake_cuda ]]; then
  "${fake_gpu[@]}" tests/run.lua --specs tests/tensor/mixed_spec.lua | tail -n +2
fi

echo "== nanochat in other sizes"
while read -r -a sizes; do
  "$python" tests/reference/make_nanochat_fixture.py "$scratch/model.safetensors" "${sizes[@]}"
  for dtype in f32 bf16; do
    "${gpuhost[@]}" check_model.lua --reference "$scratch/model.safetensors" --dtype "$dtype" | grep -E 'MISS|^nanochat'
  done
  for options in --dtype=f32 "--dtype=bf16 --attention=matmul" --attention=fused; do
    [[ -d build/fake_cuda ]] || break
    # shellcheck disable=SC2086 # They are several words.
    "${fake_gpu[@]}" check_model.lua --reference "$scratch/model.safetensors" $options | grep -E 'MISS|^nanochat'
  done
done <<'SIZES'
--n-layer 1 --n-head 1 --n-kv-head 1 --head-dim 32 --vocab-size 64 --sequence-len 33 --batch-size 3
--n-layer 2 --n-head 6 --n-kv-head 1 --head-dim 8 --vocab-size 200 --sequence-len 130 --window-pattern S
--n-layer 5 --n-head 6 --n-kv-head 3 --head-dim 16 --vocab-size 301 --sequence-len 600 --window-pattern SSSL
--n-layer 3 --n-head 2 --n-kv-head 2 --head-dim 64 --vocab-size 8200 --sequence-len 200 --window-pattern LS
SIZES

echo "== optimizers and safetensors"
"$python" tests/reference/compare_library.py build/gpuhost
