#!/usr/bin/env bash
# all.sh PYTHON [PART...]: the benchmarks of docs/reference/performance.md, which want an idle machine. scripts/setup.sh bench
# installs what they need.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
python=$1
shift
known=(start overheads growth record record-torch table kineto predict step traffic kernel-counts decode resnet tokenizer step-costs predictions busy-core kernels ordering timer gate trace-gate)
parts=("${known[@]}")
(($# == 0)) || parts=("$@")
GPUHOST_RUNS=$(mktemp -d)
export GPUHOST_RUNS
trap 'rm -rf "$GPUHOST_RUNS"' EXIT

for part in "${parts[@]}"; do
  echo "== $part"
  if [[ $part == overheads || $part == record* ]] && [[ ! -x build/tests/real_cuda/nvtx_program ]]; then
    echo "Skipped, for want of the CUDA toolkit's NVTX headers"
    continue
  fi
  if [[ $part == traffic || $part == kernel-counts ]] && [[ ! -e build/fake_cuda/libcuda.so.1 ]]; then
    echo "Skipped, for want of the fake GPU, which needs the CUDA toolkit"
    continue
  fi
  case $part in
    start) "$python" tests/bench/start.py ;;
    overheads) "$python" tests/bench/overheads.py ;;
    growth) "$python" tests/bench/growth.py ;;
    record) tests/bench/nvtx_cost.sh ;;
    record-torch) "$python" tests/bench/record_torch.py ;;
    table) "$python" tests/bench/operator_table.py ;;
    kineto) "$(tests/reference/install_hta.sh "$python")" tests/bench/kineto_report.py ;;
    predict) PYTHONDONTWRITEBYTECODE=1 "$(tests/reference/install_hta.sh "$python")" tests/bench/kineto_predict.py ;;
    step) "$python" tests/bench/step.py ;;
    traffic) build/gpuhost run tests/bench/step_traffic.lua --device cpu --no-report ;;
    kernel-counts) build/gpuhost run tests/bench/kernel_counts.lua --device cpu --no-report ;;
    decode) "$python" tests/bench/decode.py --llama-bench "${GPUHOST_LLAMA_BENCH:-llama-bench}" ;;
    resnet) "$python" tests/bench/resnet_step.py ;;
    tokenizer) PYTHONDONTWRITEBYTECODE=1 "$python" tests/bench/tokenizer.py ;;
    step-costs) build/gpuhost run tests/bench/step_costs.lua --device cpu --no-report ;;
    predictions) "$python" tests/bench/predictions.py ;;
    busy-core) "$python" tests/bench/busy_core.py ;;
    kernels) "$python" tests/bench/textbook.py ;;
    ordering) "$python" tests/bench/ordering.py ;;
    timer) build/gpuhost run tests/bench/timer_agreement.lua --device cpu --no-report ;;
    gate) tests/bench/regression_gate.sh "$PWD/build/gpuhost" ;;
    trace-gate) tests/bench/regression_gate.sh "$PWD/build/gpuhost" 20 --steps 40 ;;
    *)
      echo "all.sh: there is no part '$part'; they are: ${known[*]}" >&2
      exit 2
      ;;
  esac
done
