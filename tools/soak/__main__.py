"""Check tickwire's promises over bad links for a long time. Exits with 1 if one is broken."""

import argparse
import os
import sys

from tools.soak import real, virtual
from tools.soak.profiles import PROFILES

_FULL_MESSAGES = 10_000_000
_FULL_SECONDS = 20.0
_SLICE_SECONDS = 3.0
_KINDS = ["rudp", "quic", virtual.SESSION]


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.soak", description=__doc__)
    add = parser.add_argument
    add("--slice", action="store_true", help="one short pass over every profile")
    add("--real", type=float, metavar="MINUTES", help="churn on loopback sockets instead")
    add("--profile", choices=PROFILES, metavar="NAME", help=f"one pass over: {', '.join(PROFILES)}")
    add("--transport", choices=_KINDS, help="only this one; p2p is the chain of session hosts")
    add("--seed", type=int, default=1, help="of the first pass; each further pass adds 1")
    add("--seconds", type=float, help="virtual seconds for which players keep joining, in a run")
    add("--jobs", type=int, default=os.cpu_count() or 1, help="processes (default: one a core)")
    options = parser.parse_args()
    for name in ("real", "seconds", "jobs"):
        value = getattr(options, name)
        if value is not None and not value > 0:
            parser.error(f"--{name} must be above 0")
    if not 0 <= options.seed < 1 << 31:
        parser.error("--seed must be from 0 to 2**31 - 1")

    if options.transport == virtual.SESSION:
        fit = [name for name, profile in PROFILES.items() if profile.sessions]
        if options.real or options.profile not in (None, *fit):
            parser.error(f"--transport p2p runs in virtual time, over: {', '.join(fit)}")

    transports = [options.transport] if options.transport else _KINDS
    if options.real:
        transports = [kind for kind in transports if kind != virtual.SESSION]
        return 0 if real.soak(options.real, transports, options.seed) else 1
    passed = virtual.soak(
        [options.profile] if options.profile else list(PROFILES),
        transports,
        options.seed,
        options.seconds or (_SLICE_SECONDS if options.slice else _FULL_SECONDS),
        0 if options.slice or options.profile else _FULL_MESSAGES,
        1 if options.profile else options.jobs,
    )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
