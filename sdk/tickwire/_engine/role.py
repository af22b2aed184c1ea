"""What makes an endpoint a server, a client, a session's member or a rendezvous."""

from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire_transports import Address, Connection


class Role:
    """The core calls these with its lock held."""

    kind = "endpoint"  # what the log and the report call it

    def handle_opening(self, connection: Connection, now: float) -> None:
        """A connection that has no `Remote` has become readable."""

    def relay_address(self) -> Address:
        """Where relayed datagrams are sent, for a role that has a relay."""
        return ("", 0)

    def report(self, events: list[Handle]) -> None:
        """Add the role's own events, after `Core.request_report`. Only a poll calls this."""

    def handle_disconnect(self, remote: Remote, detail: str, linger: float) -> None:
        """The game is about to disconnect this one peer."""

    def handle_retired(self, remote: Remote) -> None:
        """The peer's last event is about to be returned."""

    def handle_close(self, detail: str, now: float) -> None:
        """The endpoint has begun to close. Connections without a `Remote` are then aborted."""

    def handle_crash(self, now: float) -> None:
        """An exception is about to close the endpoint. A plain goodbye would look like quitting."""
