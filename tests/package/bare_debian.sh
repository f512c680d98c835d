#!/usr/bin/env bash
# The README's two commands on a fresh clone, in a minimal Debian root with no CUDA toolkit and no reference data.
# Then the build and an installed copy, once the checkout is gone. Needs root, for debootstrap and chroot.
set -euo pipefail
# shellcheck source=tests/package/debian_root.sh
source "$(dirname "${BASH_SOURCE[0]}")/debian_root.sh"

echo "== a minimal Debian 12"
make_root /root/gpuhost

cat >"$root/root/try.sh" <<'INSIDE'
set -euo pipefail
cd /root/gpuhost
echo "== scripts/setup.sh run"
scripts/setup.sh run profile_step.lua --phase bwd | grep '^linear_backward '
build/gpuhost --version | grep 'built without CUDA'
build/gpuhost run tune_kernel.lua --blocks 64 2>&1 | grep 'a race on shared memory'
echo "== scripts/setup.sh test"
scripts/setup.sh test >/root/log 2>&1 || { tail -n 200 /root/log; exit 1; }
grep -E 'tests passed|^Total Test time' /root/log
echo "== without the checkout"
cmake --install build >/dev/null
mv build/gpuhost /root/built
cd /tmp && rm -r /root/gpuhost
for program in /root/built gpuhost; do
  "$program" run profile_step.lua --phase bwd --depth 2 | grep '^linear_backward '
done
INSIDE

in_root root /root bash try.sh
