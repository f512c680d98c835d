#!/usr/bin/env bash
# The README's two commands on a fresh clone, in a minimal Debian root with no CUDA toolkit and no reference data.
# Then the build and an installed copy, once the checkout is gone. Needs root, for debootstrap and chroot.
set -euo pipefail
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
((EUID == 0)) || exec sudo --preserve-env=http_proxy,PIP_INDEX_URL "${BASH_SOURCE[0]}"
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

echo "== a minimal Debian 12"
debootstrap --variant=minbase bookworm "$root" >/dev/null
cp /etc/hosts /etc/resolv.conf "$root/etc/"
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/trusted.crt" # pip must reach the index that it does here.
git -c safe.directory='*' clone --quiet "$checkout" "$root/root/gpuhost"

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

# The mounts end with their namespace, before the root is removed.
# shellcheck disable=SC2016 # The inner shell expands these.
unshare --mount sh -c 'mount -t proc proc "$1/proc" && mount --rbind /dev "$1/dev" && mount --rbind /sys "$1/sys" &&
  exec chroot "$1" env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin ${http_proxy:+http_proxy=$http_proxy} \
    PIP_CERT=/etc/trusted.crt ${PIP_INDEX_URL:+PIP_INDEX_URL=$PIP_INDEX_URL} bash /root/try.sh' sh "$root"
