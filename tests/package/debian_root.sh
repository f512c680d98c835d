# shellcheck shell=bash
# A minimal Debian 12 in $root, which is removed at exit. Its users need to be root, for debootstrap and chroot.
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
((EUID == 0)) || exec sudo --preserve-env=http_proxy,PIP_INDEX_URL "$0" "$@"
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# make_root CLONE [PACKAGE,...]: with a clone of the checkout at that path inside.
make_root() {
  debootstrap --variant=minbase ${2:+"--include=$2"} bookworm "$root" >/dev/null
  cp /etc/hosts /etc/resolv.conf "$root/etc/"
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/trusted.crt" # pip must reach the index that it does here.
  git -c safe.directory='*' clone --quiet --no-hardlinks "$checkout" "$root$1"
}

# in_root USER HOME COMMAND...: the mounts end with their namespace, before the root is removed.
in_root() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount sh -c 'mount -t proc proc "$1/proc" && mount --rbind /dev "$1/dev" && mount --rbind /sys "$1/sys" &&
    shift && exec "$@"' sh "$root" chroot "--userspec=$1:$1" "$root" \
    env -i -C "$2" "HOME=$2" PATH=/usr/local/bin:/usr/sbin:/usr/bin ${http_proxy:+"http_proxy=$http_proxy"} \
    PIP_CERT=/etc/trusted.crt SSL_CERT_FILE=/etc/trusted.crt \
    ${PIP_INDEX_URL:+"PIP_INDEX_URL=$PIP_INDEX_URL" "UV_DEFAULT_INDEX=$PIP_INDEX_URL"} "${@:3}"
}
