"""The rendezvous's end of the relay, which forwards datagrams within a game."""

from typing import Final, final

from tickwire.p2p.rendezvous._limits import Limits, NodeStats
from tickwire.p2p.rendezvous._rooms import Participant, Room
from tickwire.p2p.rendezvous._token_bucket import TokenBucket
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import read_relayed, write_relayed
from tickwire_transports import Address, TransportEndpoint

_MIN_COST: Final = 128  # bytes of quota: a small datagram is as much work as a large one


@final
class Relay:
    """Never makes a datagram larger, and forwards only between validated addresses."""

    def __init__(self, endpoint: TransportEndpoint, limits: Limits, stats: NodeStats) -> None:
        self.by_token: dict[bytes, Participant] = {}
        self._endpoint = endpoint
        self._limits = limits
        self._stats = stats
        self.quota = TokenBucket(limits.total_relay_rate, limits.total_relay_rate)

    def handle_datagram(self, data: bytes, address: Address, now: float) -> None:
        relayed = read_relayed(data)
        if relayed is None:
            self._endpoint.refused.malformed += 1
            return
        relay_token, relay_id, payload = relayed
        stats = self._stats
        sender = self.by_token.get(relay_token)
        if sender is None or sender.room is None:
            stats.relay_drops["stranger"] += 1
            return
        if address is not sender.connection.address and address != sender.connection.address:
            stats.relay_drops["stranger"] += 1
            sender.connection.validate_path(address, now)  # its address may have changed
            return
        recipient = sender.room.participants.get(relay_id)
        quota = None if recipient is None else _quota_between(sender.room, sender, recipient)
        cost = float(max(len(data), _MIN_COST))
        if recipient is None or quota is None:
            stats.relay_drops["no_recipient"] += 1
        elif not quota.take(cost, now):
            stats.relay_drops["quota"] += 1
            if quota is sender.room.quota:
                _report_throttling(sender, self._limits.relay_rate, False, now)
        elif not self.quota.take(cost, now):
            stats.relay_drops["quota"] += 1
            _report_throttling(sender, self._limits.total_relay_rate, True, now)
        else:
            stats.relayed_datagrams += 1
            stats.relayed_bytes += len(data)
            forwarded = write_relayed(recipient.relay_token, sender.relay_id, payload)
            self._endpoint.send_datagram(forwarded, recipient.connection.address)


def _report_throttling(sender: Participant, rate: int, shared: bool, now: float) -> None:
    if now - sender.throttled_at >= messages.THROTTLED_EVERY:
        sender.throttled_at = now
        messages.send(sender.connection, messages.Throttled(rate, shared), now)


def _quota_between(room: Room, one: Participant, other: Participant) -> TokenBucket | None:
    """The quota that their traffic counts against, or None if they may not talk."""
    if one.was_member and other.was_member:
        may_talk = room.kind == "session" or room.is_host(one) or room.is_host(other)
        return room.quota if may_talk else None
    guest, member = (other, one) if one.was_member else (one, other)
    return guest.quota if room.is_host(member) else None
