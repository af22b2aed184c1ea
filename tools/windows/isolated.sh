#!/usr/bin/env bash
# Runs a command beside a Wine server, in a network namespace that has only loopback.
set -euo pipefail
. "$(dirname "$0")/common.sh"

if [ "$1" != --inside ]; then
    # A prefix has one server, which makes the sockets. So two runs must take turns.
    exec flock --close "$work/lock" unshare --net "$0" --inside "$@"
fi
shift
ip link set lo up
mkdir -p "$WINEPREFIX"
trap 'wineserver -k || true; wineserver -w' EXIT
wineserver -p 2>/dev/null # it lists its leftovers as it ends
# Wine's own services start here, so that they do not hold the pipes of a later command open.
wine wineboot </dev/null >/dev/null 2>&1
# Windows Python cannot start if its standard streams are Linux files, so they are pipes.
true | "$@" 2>&1 | cat
