#!/usr/bin/env bash
# Installs Wine and mingw from Debian, and puts a Windows Python and its packages in .venv-windows.
set -euo pipefail
. "$(dirname "$0")/common.sh"

if [ "$(id -u)" != 0 ] || ! command -v micromamba >/dev/null; then
    echo "The Windows tests need root, to install Wine and to make a network namespace," >&2
    echo "and micromamba, to fetch a Windows Python from conda-forge." >&2
    exit 1
fi
if ! hash wine x86_64-w64-mingw32-gcc ip 2>/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends \
        wine wine64 gcc-mingw-w64-x86-64-win32 iproute2 >/dev/null
fi

rm -rf "$work"
mkdir -p "$work"
"$root/tools/windows/isolated.sh" wine winecfg -v win10 &
prefix=$!
trap wait EXIT

# mypyc writes C for the version that runs it, so the two Pythons must match.
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
micromamba create -qy -p "$work/python" --platform win-64 -c conda-forge "python=$version"
rm -rf "$work/python/lib" # it would hide Lib from Wine

# pip judges markers by this machine, so what only Windows needs is named here. numpy 2 calls
# a function that Wine 8 lacks.
"$python" "$root/tools/requirements.py" dev examples fleet |
    grep -vE '^ruff|sys_platform' >"$work/requirements.txt"
"$python" -m pip --disable-pip-version-check --quiet install --upgrade --no-compile \
    --target "$work/python/Lib/site-packages" --platform win_amd64 --only-binary=:all: \
    -r "$work/requirements.txt" pyinstaller colorama pefile pywin32-ctypes 'numpy<2'

wait $prefix
x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" \
    "$root/tools/windows/process_prng.c"
