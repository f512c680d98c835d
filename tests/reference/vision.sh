#!/usr/bin/env bash
# vision.sh PYTHON: the operators on images, and the ResNets, beside PyTorch and timm. scripts/setup.sh test-full runs it.
set -euo pipefail
python=$1
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
export GPUHOST_POISON_MEMORY=1 HF_HUB_DISABLE_PROGRESS_BARS=1

echo "== operators on images, in random sizes"
"$python" tests/reference/compare_images.py build/gpuhost
GPUHOST_CPU_ISA=avx2 DNNL_MAX_CPU_ISA=AVX2 "$python" tests/reference/compare_images.py build/gpuhost --seed 1
if [[ -d build/fake_cuda ]]; then
  "$python" tests/reference/compare_images.py build/gpuhost --fake-gpu build/fake_cuda --count 100
fi

echo "== timm's ResNets"
"$python" tests/reference/compare_resnet.py build/gpuhost
