"""How long the host may be silent before this member asks for a successor."""

from collections.abc import Callable, Iterable

from tickwire.p2p.member._election import GONE_AFTER, RECOVERY_TIME
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.wire._roster import Rules
from tickwire_transports import NEVER


class HostTimeout:
    """The session's `host_timeout`, or the fixed one of 0.1 while anybody in it runs that."""

    def __init__(self, rendezvous: RendezvousClient | None, warn: Callable[[str], None]) -> None:
        self.rules = Rules()  # the latest seen: a host that runs 0.1 leaves them off its rosters
        self._rendezvous = rendezvous
        self._warn = warn
        self._shortened = False

    @property
    def seconds(self) -> float:
        return GONE_AFTER if self._shortened else self._wanted

    @property
    def _wanted(self) -> float:
        """Never so short that one lost keep-alive would cost the host its place."""
        timeout = self.rules.host_timeout
        return NEVER if timeout is None else max(timeout, RECOVERY_TIME)

    def update(self, neighbours: Iterable[Neighbour]) -> None:
        outdated = None
        if any(each.is_outdated and each.removed_at is None for each in neighbours):
            outdated = "A member"
        elif (rendezvous := self._rendezvous) and rendezvous.record and not rendezvous.revision:
            outdated = "The rendezvous"
        was_shortened = self._shortened
        self._shortened = outdated is not None and self._wanted > GONE_AFTER
        if self._shortened and not was_shortened:
            self._warn(
                f"{outdated} runs a tickwire that is too old for host_timeout, so a host that is "
                f"silent for {GONE_AFTER:g} s is succeeded. Update it."
            )
