#!/usr/bin/env bash
# The slow checks of the cuda device, on the fake GPU. scripts/setup.sh test-full runs them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GPUHOST_RUNS=$scratch/runs

echo "== offsets beyond 32 bits, and the cubins of other GPUs"
FAKE_CUDA=memory_mib=8192 scripts/setup.sh fake-gpu doctor --selftest --only offsets | grep '^1 passed, 0 failed'
for capability in 80 89 100 120; do
  FAKE_CUDA=compute_capability=$capability LD_LIBRARY_PATH=build/fake_cuda \
    build-package/gpuhost doctor --selftest --only 'training in f32' | grep '^1 passed, 0 failed'
done

echo "== products that cuBLASLt refuses"
for setting in lt_refuses lt_refuses_bias; do
  FAKE_CUDA=$setting LD_LIBRARY_PATH=build/fake_cuda \
    build/gpuhost doctor --selftest --only 'operator matmul' --only 'operator linear' | grep '^2 passed, 0 failed'
done

mkdir "$scratch/copy"
git ls-files --cached --others --exclude-standard -z | xargs -0 cp --parents -t "$scratch/copy"
cd "$scratch/copy"

echo "== a machine with a driver and no toolkit"
mkdir "$scratch/bin"
install /dev/null "$scratch/bin/nvidia-smi"
cmake -B build -DGPUHOST_CUDA=OFF >/dev/null
PATH=$scratch/bin:$PATH scripts/setup.sh build 2>&1 | grep 'has an NVIDIA driver, but .* install the toolkit'
build/gpuhost --version | grep 'built without CUDA or NVTX'
build/gpuhost run graph_projection.lua --width 8 | grep 'this build has no cuda device'

echo "== planted faults"
cmake -B build -DGPUHOST_CUDA=ON -DGPUHOST_CUDA_ARCHITECTURES=90 >/dev/null
cmake --build build --parallel "$(nproc)" --target tests >/dev/null
cp build/gpuhost "$scratch/bin/"
"$scratch/bin/gpuhost" run tests/gpu/plant_faults.lua --device cpu
