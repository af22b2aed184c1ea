"""A game and its tests, on a simulated network: no socket, thread or sleep.

    pytest examples/testing_a_game.py

The game needs only to pass `network=` through. Time is virtual, so a 20-second timeout takes
milliseconds, and the seed makes a lossy run repeatable.
"""

import pytest

import tickwire as tw
from tickwire.testing import Host, Network

COINS = 20


class Vault:
    """The server. Each coin goes to whoever asks first, and comes back if its owner leaves."""

    def __init__(self, network: Host | None = None) -> None:
        self.server = tw.listen(":7777", network=network)
        self.owners: dict[int, int] = {}

    def frame(self) -> None:
        before = dict(self.owners)
        for event in self.server.poll():
            match event:
                case tw.Connected(peer):
                    peer.send_reliable_sequenced(self.owners)
                case tw.Received(peer, {"grab": int(coin)}) if 0 <= coin < COINS:
                    self.owners.setdefault(coin, peer.id)
                case tw.Disconnected(peer):
                    self.owners = {coin: id for coin, id in self.owners.items() if id != peer.id}
        if self.owners != before:
            self.server.send_reliable_sequenced(self.owners)


class Player:
    def __init__(self, invite: str, transport: str, network: Host | None = None) -> None:
        self.client = tw.connect(invite, transport=transport, network=network)
        self.owners: dict[int, int] = {}

    def grab(self, coin: int) -> None:
        self.client.send_reliable({"grab": coin})

    def frame(self) -> None:
        for event in self.client.poll():
            match event:
                case tw.Received(_, owners):
                    self.owners = owners


# The tests.


class Table:
    """A vault and two players, each on a machine of its own."""

    def __init__(self, transport: str, link: tw.Link) -> None:
        self.net = Network(seed=1, link=link)
        self.vault = Vault(self.net.host())
        self.phone = self.net.host()
        self.red = Player(self.vault.server.invite(), transport, self.net.host())
        self.blue = Player(self.vault.server.invite(), transport, self.phone)

    def frame(self) -> None:
        self.vault.frame()
        self.red.frame()
        self.blue.frame()


@pytest.fixture(params=["rudp", "quic"])
def table(request: pytest.FixtureRequest) -> Table:
    return Table(request.param, tw.Link(latency=0.04, jitter=0.01, loss=0.2))


def test_players_who_race_for_coins_agree_on_who_won_each(table: Table) -> None:
    for coin in range(COINS):
        table.red.grab(coin)
        table.blue.grab(COINS - 1 - coin)
        table.frame()
        table.net.advance(0.1)

    table.net.run_until(
        lambda: len(table.red.owners) == len(table.blue.owners) == COINS, step=table.frame
    )
    assert table.red.owners == table.blue.owners == table.vault.owners
    assert set(table.vault.owners.values()) == {table.red.client.id, table.blue.client.id}


def test_a_player_who_changes_networks_plays_on(table: Table) -> None:
    table.phone.ip = "10.9.9.9"
    table.blue.grab(7)

    table.net.run_until(lambda: table.blue.owners, step=table.frame)
    assert table.blue.owners == {7: table.blue.client.id}


def test_the_coins_of_a_player_who_vanishes_come_back(table: Table) -> None:
    table.blue.grab(7)
    table.net.run_until(lambda: table.red.owners, step=table.frame)

    table.phone.online = False
    vanished = table.net.time()
    table.net.run_until(lambda: not table.red.owners, step=table.frame)
    assert table.net.time() - vanished == pytest.approx(tw.Config().silence_timeout, abs=2)
