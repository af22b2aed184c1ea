"""A server whose players join, send over a bad path, and leave. The caller advances time."""

import random
from collections import Counter
from dataclasses import replace
from typing import Literal

from tools.soak.player import CRASHES, EXITS, Player
from tools.soak.profiles import Profile
from tools.soak.promises import VERSIONS, Broken
from tools.soak.seats import HOLD_SEATS, HeldSeats
from tools.soak.traffic import Traffic

import tickwire as tw
from tickwire.testing import Network

FRAME = 1 / 30

_MAX_PLAYERS = 3
_BACKLOG = 200_000  # bytes queued for a peer, past which a game would hold back
_CRAMPED = 160_000
_ASKING_RATE = 0.2  # of frames
_DRAIN_LIMIT = 180.0
_DISRUPTION_INTERVAL = 6.0
_RESTART_DELAYS = (0.0, 0.5, 22.0)  # the last is after the server has timed the player out
_NATS: tuple[Literal["port-restricted", "symmetric"], ...] = ("port-restricted", "symmetric")


class Game:
    """With no `network` it runs on loopback sockets, where nobody can crash, move or go offline."""

    def __init__(
        self,
        profile: Profile,
        transports: list[str],
        seed: int,
        network: Network | None,
        *,
        burst: int,
        play_time: float,
    ) -> None:
        self.open = True
        self.players: dict[int, Player] = {}
        self.tally: Counter[str] = Counter()
        self._profile = profile
        self._transports = transports
        self._network = network
        self._burst = burst
        self._play_time = play_time
        self._rng = rng = random.Random(seed)
        self._traffic = Traffic(rng, profile.cramped)
        self._exits = [way for way in EXITS if network or way not in CRASHES] + ["drain", "close"]
        self._config = tw.Config(
            background=network is None or rng.random() < 0.25,
            connect_timeout=40.0,
            packet_budget=1200 if "quic" in transports else profile.packet_budget,
        )
        if profile.cramped:
            self._config = replace(self._config, max_message_size=_CRAMPED, total_buffer=_CRAMPED)
        self._seats = HeldSeats()
        self._restarts: dict[Player, float] = {}  # when each of these crashed players comes back
        self._heirs: dict[int, int] = {}  # by a crashed player's number, the one that it has now
        self._schema = rng.choice(VERSIONS)
        has_code = profile.codes and "rudp" in transports
        self._rendezvous = network.rendezvous() if network and has_code else None
        self.server = tw.listen(
            ":7777" if network else "127.0.0.1:0",
            self._schema,
            transports=transports,
            rendezvous=self._rendezvous,
            hold_seats=HOLD_SEATS,
            authenticate=lambda attempt: attempt.login,
            config=self._config,
            network=network.host() if network else None,
        )
        self._team = self.server.group()

    @property
    def over(self) -> bool:
        return not (self.open or self.players or self._restarts)

    def frame(self) -> None:
        now = self.server.time()
        if self.open and sum(not player.left for player in self.players.values()) < _MAX_PLAYERS:
            self._join()
        for crashed in [player for player, due in self._restarts.items() if now >= due]:
            del self._restarts[crashed]
            self._join(crashed)
        self._poll_server()
        for player in list(self.players.values()):
            self._play(player, now)
        self._broadcast(now)
        self.server.flush()

    def _poll_server(self) -> None:
        for event in self.server.poll():
            self._seats.handle(event)
            if isinstance(event, tw.Connected) and event.peer.rejoined:
                self.tally["rejoins"] += 1
                event.peer.user = self._heirs.pop(event.peer.user)
            if not isinstance(event, tw.SeatFreed | tw.SessionStarted):
                self.players[event.peer.user].server_end.handle(event)  # type: ignore[union-attr]

    def _join(self, crashed: Player | None = None) -> None:
        """One who comes back may have been patched meanwhile, and may come another way."""
        rng = self._rng
        self.tally["joins"] += 1
        number, schema = self.tally["joins"], rng.choice(VERSIONS)
        code = self.server.code if rng.random() < 0.6 else None
        self.tally["joins by code"] += bool(code)
        self.tally["joins of another version"] += schema is not self._schema
        nat = rng.choice(_NATS) if code else None
        host = self._network.host(nat=nat) if self._network else None
        client = tw.connect(
            code or self.server.invite(),
            schema,
            transport=rng.choice(self._transports),
            login=number,
            wait=False,
            config=self._config,
            network=host,
            rendezvous=self._rendezvous,
            relay_only=bool(code) and rng.random() < 0.4,
            ticket=None if crashed is None else crashed.client.ticket,
        )
        # Once the game has shut its doors, no restart may keep it going.
        exit_kind = rng.choice(self._exits) if self.open else "drain"
        versions = (schema.version, self._schema.version)
        self.players[number] = player = Player(number, client, host, exit_kind, versions)
        if crashed is not None:
            self._heirs[crashed.number] = number
            player.seat = crashed.client.id

    def _play(self, player: Player, now: float) -> None:
        if player.host is not None:
            player.host.online = now >= player.offline_until
        if now < player.paused_until:
            return
        player.client_end.calls.answer()
        player.server_end.calls.answer()
        if self._talks(player, now):
            self._talk(player)
            self._disrupt(player, now)
        for event in player.client.poll():
            if isinstance(event, tw.ConnectFailed):
                self._fail(player, event)
            else:
                player.client_end.handle(event)
        if player.leaves_at is None:
            if player.client_end.live and player.server_end.live:
                player.check_seat()
                share = self._rng.uniform(0.1, 1.0) if self.open or player.seat is None else 0.1
                player.leaves_at = now + share * self._play_time
        elif now > player.leaves_at + _DRAIN_LIMIT:
            owed = len(player.up.owed(True)), len(player.down.owed(True))
            raise Broken(
                f"client {player.number} never finished its {player.exit_kind}; owed {owed}"
            )
        elif now >= player.leaves_at and not player.left and self._may_leave(player, now):
            player.leave(self.server, self._profile.healthy)
            if player.exit_kind == "restart":
                self._restarts[player] = now + self._rng.choice(_RESTART_DELAYS)
        if player.left and not player.client_end.live and not player.server_end.live:
            self._retire(player)

    def _talks(self, player: Player, now: float) -> bool:
        return player.leaves_at is not None and now < player.leaves_at

    def _talk(self, player: Player) -> None:
        for end in (player.client_end, player.server_end):
            if end.peer is not None and end.peer.stats.queued_bytes < _BACKLOG:
                self._traffic.send(end.peer, [end.outgoing], self._rng.randint(0, self._burst))
                if self._rng.random() < _ASKING_RATE:
                    end.calls.ask(end.peer, self._rng)

    def _broadcast(self, now: float) -> None:
        audience = [self.players[peer.user] for peer in self.server.peers]
        if audience and all(self._talks(player, now) for player in audience):
            self._traffic.send(self.server, [player.down for player in audience], 2)
        for peer in self.server.peers:
            plays = self._talks(self.players[peer.user], now) and self._rng.random() < 0.7
            (self._team.add if plays else self._team.discard)(peer)
        self._traffic.send(self._team, [self.players[peer.user].down for peer in self._team], 2)

    def _disrupt(self, player: Player, now: float) -> None:
        rng, profile, host = self._rng, self._profile, player.host
        probability = FRAME / min(_DISRUPTION_INTERVAL, self._play_time / 2)
        if host is None or now < player.offline_until + _DISRUPTION_INTERVAL * bool(
            player.offline_until
        ):
            return
        if profile.outage and rng.random() < probability:
            self.tally["outages"] += 1
            player.offline_until = now + rng.uniform(0, profile.outage)
        if profile.moves and rng.random() < probability:
            self.tally["moves"] += 1
            host.ip = "10.200.{}.{}".format(*divmod(self.tally["moves"], 256))
        if profile.pause and rng.random() < probability:
            player.paused_until = now + rng.uniform(0, profile.pause)

    def _may_leave(self, player: Player, now: float) -> bool:
        healthy = self._profile.healthy
        if player.exit_kind == "drain":
            asking = player.client_end.calls.open or player.server_end.calls.open
            return not asking and player.up.drained(healthy) and player.down.drained(healthy)
        return True

    def _fail(self, player: Player, event: tw.ConnectFailed) -> None:
        """Where a path is both far and lossy, a handshake may run out of time."""
        link = self._profile.link
        if link.loss < 0.1 or event.reason not in (tw.Reason.UNREACHABLE, tw.Reason.TIMEOUT):
            raise Broken(f"client {player.number} could not connect: {event!r}")
        self.tally["failed joins"] += 1
        player.failed = player.left = True
        player.server_end.expected = {
            tw.Reason.TIMEOUT,
            tw.Reason.MAX_RETRIES,
            tw.Reason.CLOSED_BY_PEER,
        }

    def _retire(self, player: Player) -> None:
        player.check_graceful_close()
        player.client.close(linger=0, wait=False)
        self.tally["messages"] += player.up.arrived + player.down.arrived
        self.tally["route changes"] += player.client_end.moves
        self.tally["receipts"] += player.up.receipts + player.down.receipts
        self.tally["requests"] += (
            player.client_end.calls.answered + player.server_end.calls.answered
        )
        del self.players[player.number]

    def check_seats_at_close(self) -> None:
        """Once it is `over`: closing must free each seat that is still held."""
        self.server.close(linger=0, wait=False)
        self._poll_server()
        self._seats.check_none_held()

    def close(self) -> None:
        for player in self.players.values():
            player.client.close(linger=0)
        self.server.close(linger=0)
