#!/usr/bin/env bash
# What can be checked of the systems that are not run here: the C modules compile for macOS and Arm
# Linux, and the GitHub Actions workflow is well formed. It needs micromamba.
# Usage: tools/check_platforms.sh PYTHON
set -euo pipefail

python=${1:?usage: tools/check_platforms.sh PYTHON}
root=$(cd "$(dirname "$0")/.." && pwd)
command -v micromamba >/dev/null || { echo "check_platforms.sh needs micromamba" >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m pip --disable-pip-version-check --quiet install --no-compile --target "$work/zig" ziglang
export PYTHONPATH=$work/zig ZIG_GLOBAL_CACHE_DIR=$work/cache

# Takes conda-forge's name for a system, whose Python gives the headers, and then zig's names.
compile_for() {
    micromamba create -qy -p "$work/$1" --platform "$1" -c conda-forge --no-deps python=3.11
    for target in "${@:2}"; do
        for source in $(find "$root/sdk" "$root/transports" -name '*.c'); do
            "$python" -m ziglang cc -target "$target" -O2 -Wall -Werror -c -o "$work/out.o" \
                -isystem "$work/$1/include/python3.11" "$source"
        done
        echo "The C modules compile for $target."
    done
}
compile_for osx-arm64 aarch64-macos x86_64-macos
compile_for linux-aarch64 aarch64-linux-gnu aarch64-linux-musl

micromamba create -qy -p "$work/actionlint" -c conda-forge actionlint
PATH=$work/actionlint/bin:$PATH actionlint "$root"/.github/workflows/*.yml
echo "actionlint accepts the workflow."
