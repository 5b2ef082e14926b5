#!/usr/bin/env bash
# Runs a script as the first process of new namespaces, in new cgroups beneath this shell's.
#
#     sandbox.sh SCRIPT
#
# The script sets up a cluster in the current folder. When standard input closes, the kernel ends
# every process that it started, and the cgroups are removed.
set -euo pipefail

CGROUPS=/sys/fs/cgroup
HIERARCHIES=(blkio cpu cpuacct cpuset devices freezer memory pids name=systemd)

outside() {
    local hierarchy own name
    made=()
    trap 'find "${made[@]}" -depth -type d -delete' EXIT
    for hierarchy in "${HIERARCHIES[@]}" ""; do
        name=${hierarchy#name=}
        own=$CGROUPS/${name:-unified}$(sed -n "s/^[0-9]*:$hierarchy://p" /proc/self/cgroup)
        mkdir "$own/sandbox-$$"
        made+=("$own/sandbox-$$")
        if [ "$hierarchy" = cpuset ]; then
            cp "$own"/cpuset.{cpus,mems} "$own/sandbox-$$"
        fi
    done
    # An interrupted test still closes the input, and the cgroups must be removed after that.
    trap : INT TERM
    (
        for own in "${made[@]}"; do echo 0 >"$own/cgroup.procs"; done
        echo $BASHPID >pid
        exec unshare --cgroup --ipc --mount --net --pid --uts --kill-child --mount-proc \
            bash "$0" "$1" --inside
    )
}

inside() {
    hostname node1
    ip link set lo up
    # With only 127.0.0.1, the C library finds no address for anything.
    ip address add 127.0.0.2/8 dev lo

    # The machine's own cgroups and settings are out of reach from here on.
    mount --no-mtab --types tmpfs tmpfs /run
    mount --bind --read-only /proc/sys /proc/sys
    echo "127.0.0.1 localhost node1" >/run/hosts
    mount --bind /run/hosts /etc/hosts
    umount --recursive /sys
    mount --types sysfs --read-only sysfs /sys
    mount --types tmpfs tmpfs $CGROUPS
    local hierarchy
    for hierarchy in "${HIERARCHIES[@]}"; do
        mount --mkdir --types cgroup --options "${hierarchy/name=/none,name=}" cgroup \
            "$CGROUPS/${hierarchy#name=}"
    done
    mount --mkdir --types cgroup2 cgroup2 $CGROUPS/unified

    mkdir logs
    source "$1"
    touch ready
    read -r || true
}

# daemon PROGRAM ARGUMENTS...: its process id is kept in PROGRAM.daemon.
daemon() {
    "$@" </dev/null >>"logs/$1.log" 2>&1 &
    echo $! >"$1.daemon"
}

# succeeds COMMAND...: waits until it does, or the input closes.
succeeds() {
    until "$@" </dev/null >logs/waiting.log 2>&1; do
        read -r -t 0.3 || [ $? -gt 128 ] || { echo "gave up waiting for: $*" >&2 && exit 1; }
    done
}

if [ $$ = 1 ] && [ "${2:-}" = --inside ]; then inside "$1"; else outside "$1"; fi
