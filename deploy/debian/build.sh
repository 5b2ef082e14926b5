#!/usr/bin/env bash
# Builds allot-scheduler's .deb for this machine's kind and C library, and prints where it is.
#
#     deploy/debian/build.sh [BINARY]
#
# It needs cargo and dpkg-deb, and no root. Given a binary, it packs that one.
set -euo pipefail
umask 022
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}
if [ -z "$binary" ]; then
    cargo build --release --locked --package allot-cli
    binary=$target/release/allot
fi

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
share=$root/usr/share
put() { install -D --mode 644 /dev/stdin "$1"; }

install -D --strip "$binary" "$root/usr/bin/allot"
install -D --mode 644 --target-directory "$root/usr/lib/systemd/system" deploy/systemd/*.service
install -D --mode 644 --target-directory "$share/doc/allot-scheduler" README.md
cp -r docs examples "$share/doc/allot-scheduler"
chmod -R u=rwX,go=rX "$share/doc"
put "$share/doc/allot-scheduler/copyright" <LICENSE
mkdir -p "$root/etc/allot"
"$binary" generate completions bash | put "$share/bash-completion/completions/allot"
"$binary" generate completions zsh | put "$share/zsh/vendor-completions/_allot"
"$binary" generate completions fish | put "$share/fish/vendor_completions.d/allot.fish"
"$binary" generate schema | put "$share/allot/allot.schema.json"
"$binary" generate man "$share/man/man1"
gzip -9n "$share"/man/man1/*

version=$("$binary" --version | cut -d ' ' -f 2)
architecture=$(dpkg --print-architecture)
install -D --target-directory "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
put "$root/DEBIAN/control" <<END
Package: allot-scheduler
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-$(id -un)} <${DEBEMAIL:-$(id -un)@localhost}>
Section: admin
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: libc6 (>= $(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2)), libgcc-s1
Description: scheduler that shares GPUs between jobs and teams
 It runs a command when a GPU, or a part of one, is free. Teams borrow what
 is idle, and get their guarantees back when they need them.
END

package=$target/debian/allot-scheduler_${version}_$architecture.deb
mkdir -p "$target/debian"
dpkg-deb --root-owner-group --build "$root" "$package" >&2
realpath "$package"
