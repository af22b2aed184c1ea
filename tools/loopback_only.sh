#!/bin/sh
# Runs a command in a network namespace that has only loopback, where the system allows one.
# TICKWIRE_LOOPBACK_ONLY is then set. The browser tests use it as a second guard, beside turning
# off the browsers' own networking. The tunnels benchmark needs it for its bad path.
if unshare --map-root-user --net ip link set lo up 2>/dev/null; then
    export TICKWIRE_LOOPBACK_ONLY=1
    exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
exec "$@"
