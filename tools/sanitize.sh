#!/bin/sh
# Runs tests/net under AddressSanitizer and UBSan, against two builds of the C module: Linux's, and
# the plain POSIX one that macOS gets.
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
cp -R "$root/transports/tickwire_transports" "$build"
find "$build" -name '*.so' -delete
module=$build/tickwire_transports/net/_batch.so
include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
compile() {
    $cc "$1" -shared -fPIC -g -O1 -Wall -Wextra -Werror -fno-omit-frame-pointer \
        -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all \
        -isystem "$include" -o "$module" "$root/transports/tickwire_transports/net/_batch.c"
}

# The check and the tests share a process, so it vouches for the module that they use. Python's own
# allocator would hide overruns, and the interpreter leaks at exit by design. A sanitizer writes to
# descriptor 2 and exits, so pytest must not capture that.
unset TICKWIRE_PORTABLE_IO
for system in -UPLAIN_POSIX -DPLAIN_POSIX; do
    compile $system
    LD_PRELOAD=$runtime ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
        PYTHONMALLOC=malloc PYTHONPATH=$build:$root/sdk "$python" -c '
import sys
import pytest
from tickwire_transports.net import _batch, udp

if _batch.__file__ != sys.argv[1] or udp.why_portable():
    sys.exit("sanitize.sh: the sanitized module is not the one in use")
sys.exit(pytest.main(sys.argv[2:]))
' "$module" -q --capture=sys -p no:cacheprovider -m 'not system' "$root/tests/net" "$@"
done
