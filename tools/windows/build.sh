#!/usr/bin/env bash
# Cross-compiles tickwire with mingw, and installs it in .venv-windows/compiled.
set -euo pipefail
. "$(dirname "$0")/common.sh"

rm -rf "$work/source" "$work/compiled"
copy_project "$work/source"
cd "$work/source"
TICKWIRE_COMPILE=0 "$python" -m pip --disable-pip-version-check --quiet install \
    --no-deps --no-build-isolation --no-compile --target "$work/compiled" .
TICKWIRE_COMPILE=1 "$python" tools/windows/cross_compile.py "$work/python" "$work/compiled"
