#!/usr/bin/env bash
# Runs tests under Wine, after setup.sh and build.sh.
#   test.sh                              everything, on both builds
#   test.sh ci                           what touches sockets, threads, files, clocks and commands
#   test.sh compiled|interpreted ARGS    pytest with those arguments, on one build
#   test.sh mixed ARGS                   tests/windows: Windows with Linux, and PyInstaller
set -euo pipefail
. "$(dirname "$0")/common.sh"

if [ "${1:-}" != --inside ]; then
    exec "$root/tools/windows/isolated.sh" "$0" --inside "$@"
fi
shift

# A copy keeps Windows' bytecode apart from Linux's.
copy_project "$work/project"
unset TICKWIRE_REQUIRE_SYSTEM_TESTS # they are about Linux
export TICKWIRE_WINDOWS_PYTHON=$work/python/python.exe
export TICKWIRE_WINDOWS_COMPILED=Z:$work/compiled
export TICKWIRE_WINDOWS_INTERPRETED="Z:$work/project/sdk;Z:$work/project/transports"

windows() (
    cd "$work/project"
    PYTHONPATH=$1 wine "$TICKWIRE_WINDOWS_PYTHON" -m pytest -q -p wine_plugin "${@:2}"
)
compiled() { windows "$TICKWIRE_WINDOWS_COMPILED" -m 'not system' "$@"; }
interpreted() { windows "$TICKWIRE_WINDOWS_INTERPRETED" -m 'not system and not once' "$@"; }
mixed() (
    cd "$root"
    PYTHONPATH=$root/sdk:$root/transports "$python" -m pytest -q tests/windows "$@"
)

failed=0
step() { echo "== Windows, ${SECONDS} s: $*"; "$@" || failed=1; }

case ${1:-all} in
all)
    step mixed -n 2 --dist worksteal
    step compiled -n 2 --dist worksteal
    step interpreted -n 2 --dist worksteal
    ;;
ci)
    step mixed -n 2 --dist worksteal
    step compiled -n 2 --dist worksteal --touching-the-system
    step interpreted -n 2 --dist worksteal --touching-the-system tests/aio tests/runtime
    ;;
compiled | interpreted | mixed) step "$@" ;;
*)
    echo "test.sh: '$1' is not ci, compiled, interpreted or mixed" >&2
    exit 2
    ;;
esac
exit $failed
