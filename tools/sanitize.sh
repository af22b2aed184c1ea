#!/bin/sh
# Runs the C modules' tests under AddressSanitizer and UBSan. The socket module is built twice: for
# Linux, and as the plain POSIX one that macOS gets.
# Usage: tools/sanitize.sh PYTHON [pytest options], where PYTHON has the dev dependencies.
set -eu

python=${1:?usage: tools/sanitize.sh PYTHON [pytest options]}
shift
root=$(cd "$(dirname "$0")/.." && pwd)
cc=${CC:-gcc}

runtime=$($cc -print-file-name=libasan.so)
if [ ! -f "$runtime" ]; then
    echo "sanitize.sh: $cc has no AddressSanitizer runtime (libasan.so)" >&2
    exit 1
fi

build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT
trap 'exit 130' INT TERM
cp -R "$root/transports/tickwire_transports" "$root/sdk/tickwire" "$build"
find "$build" -name '*.so' -delete
include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
unset TICKWIRE_PORTABLE_IO

# Takes a module's name, a compiler option, and pytest's arguments.
# The check and the tests share a process, so it vouches for the module that they use. Python's own
# allocator would hide overruns, and the interpreter leaks at exit by design. A sanitizer writes to
# descriptor 2 and exits, so pytest must not capture that.
sanitize() {
    name=$1
    stem=$build/$(echo "$name" | tr . /)
    $cc "$2" -shared -fPIC -g -O1 -Wall -Wextra -Werror -fno-omit-frame-pointer \
        -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
        -isystem "$include" -o "$stem.so" "$stem.c"
    shift 2
    LD_PRELOAD=$runtime ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
        PYTHONMALLOC=malloc PYTHONPATH=$build "$python" -c '
import importlib
import sys
import pytest
from tickwire_transports.net import udp

if importlib.import_module(sys.argv[1]).__file__ != sys.argv[2] or udp.why_portable():
    sys.exit("sanitize.sh: the sanitized module is not the one in use")
sys.exit(pytest.main(sys.argv[3:]))
' "$name" "$stem.so" -q --capture=sys -p no:cacheprovider -m 'not system' "$@"
}

sanitize tickwire_transports.net._batch -UPLAIN_POSIX "$root/tests/net" "$@"
sanitize tickwire_transports.net._batch -DPLAIN_POSIX "$root/tests/net" "$@"
sanitize tickwire.sync._speedups -UNDEBUG "$root/tests/sync/test_sync_speedups.py" "$@"
sanitize tickwire._runtime._lock -UNDEBUG "$root/tests/runtime/test_lock.py" "$@"
sanitize tickwire_transports.channels._packed -UNDEBUG "$root/tests/channels/test_packed_queue.py" "$@"
