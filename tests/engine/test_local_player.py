"""`connect_local`: the host's own player is a client like any other."""

import msgspec
import pytest

import tickwire as tw
from support import MIB, MODES, Pair, World, noise


class Buy(msgspec.Struct):
    articles: list[str]


class Score(msgspec.Struct):
    points: int


GAME = tw.Schema(
    "shop",
    channels=[
        tw.Channel("narrow", tw.Delivery.RELIABLE, capacity=2),
        tw.Channel("packed", tw.Delivery.RELIABLE, pipeline=[tw.Compress()]),
    ],
    messages=[tw.MessageType(Buy, max_size=64), tw.MessageType(Score, sender="server")],
)


@pytest.fixture
def home():
    """A world for tests in which no network transport takes part."""
    with World() as world:
        yield world


def join_locally(world, server, login=None):
    client = world.add(server.connect_local(login))
    world.expect(client, tw.Connected)
    (peer,) = world.until(lambda: [peer for peer in server.peers if peer.id == client.id])
    return Pair(server, client, peer)


def test_a_local_player_connects_with_the_usual_events_and_no_packet(home):
    server = home.listen()
    start = home.time()
    client = home.add(server.connect_local())
    assert home.time() == start
    peer = home.expect(server, tw.Connected).peer
    assert home.expect(client, tw.Connected).peer is client.server
    assert (peer.transport, client.server.transport) == ("local", "local")
    assert (peer.id, client.connected) == (client.id, True)
    client.send("hello")
    assert home.receive(server, 1) == ["hello"]
    assert server.stats.packets_sent == server.stats.packets_received == 0


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_every_mode_carries_small_and_large_messages_with_receipts(home, mode, direction):
    pair = join_locally(home, home.listen())
    peer, receiver = pair.way(direction)
    sender, _ = pair.ends(direction)
    sent = [b"", noise(min(mode.limit, MIB))]
    for count, message in enumerate(sent, 1):
        mode.send(peer, message, receipt=count)
        home.receive(receiver, count)
    home.run(0.2)
    assert home.messages(receiver, mode.name) == sent
    assert [event.receipt for event in home.events(sender, tw.Delivered)] == [1, 2]


def test_delivered_waits_for_the_local_players_poll(home):
    server, client, peer = join_locally(home, home.listen())
    with home.unpolled(client):
        peer.send("unread", receipt="letter")
        home.run(0.3)
    assert home.events(server, (tw.Delivered, tw.Unconfirmed)) == []
    assert home.expect(server, tw.Delivered).receipt == "letter"


def test_the_two_ends_never_share_an_object(home):
    server, client, _ = join_locally(home, home.listen(schema=GAME))
    order = Buy(["rope"])
    client.send(order, channel="packed")
    order.articles.append("lamp")
    assert home.receive(server, 1) == [Buy(["rope"])]


def test_the_schemas_limits_apply(home):
    _, client, _ = join_locally(home, home.listen(schema=GAME))
    with pytest.raises(tw.UnknownMessage):
        client.send(Score(9000))
    with pytest.raises(tw.MessageTooLarge):
        client.send(Buy(["rope"] * 50))
    with pytest.raises(tw.MessageTooLarge):
        client.send_unreliable(bytes(70_000))
    client.send(b"1", channel="narrow")
    client.send(b"2", channel="narrow")
    with pytest.raises(tw.QueueFull):
        client.send(b"3", channel="narrow")


def test_a_local_players_messages_are_validated(home):
    server, client, _ = join_locally(home, home.listen(schema=GAME))
    client.send(Buy([5]))
    for endpoint in (server, client):
        event = home.expect(endpoint, tw.Disconnected)
        assert event.reason is tw.Reason.PROTOCOL_ERROR
        assert "articles" in event.detail


def test_requests_and_clocks_work_locally(home):
    server = home.listen()
    home.wait(50.0)
    _, client, peer = join_locally(home, server)
    call = client.request("how much?")
    home.expect(server, tw.Requested).call.reply(3)
    home.expect(client, tw.RequestFinished)
    assert call.result() == 3
    home.run(2.0)
    assert client.server.remote_time() == pytest.approx(server.time(), abs=0.01)
    assert peer.remote_time() == pytest.approx(client.time(), abs=0.01)


def test_the_login_goes_through_authenticate_inside_the_servers_poll(home):
    logins = []

    def authenticate(attempt):
        logins.append(attempt.login)
        if attempt.login != "host":
            raise tw.Reject("Not on the list.", code=7)
        return "the host"

    server = home.listen(authenticate=authenticate)
    stranger = home.add(server.connect_local("stranger"))
    assert logins == []
    failure = home.expect(stranger, tw.ConnectFailed)
    assert failure == tw.ConnectFailed(tw.Reason.REJECTED, "Not on the list.", 7)
    assert join_locally(home, server, "host").peer.user == "the host"
    assert logins == ["stranger", "host"]


def test_a_local_player_takes_a_place(world):
    server = world.listen(max_peers=1)
    join_locally(world, server)
    second = world.add(server.connect_local())
    assert world.expect(second, tw.ConnectFailed).reason is tw.Reason.FULL
    with pytest.raises(tw.ConnectError, match="FULL"):
        world.connect(server)


def test_broadcasts_and_groups_mix_local_and_remote_players(world):
    server, remote, remote_peer = world.pair(GAME)
    _, local, local_peer = join_locally(world, server)
    group = server.group()
    group.add(local_peer)
    group.add(remote_peer)
    assert server.send(Score(1)) == group.send(Score(2)) == 2
    assert world.receive(local, 2) == world.receive(remote, 2) == [Score(1), Score(2)]


def test_a_local_player_outlives_the_network(world):
    server, _, remote_peer = world.pair(config=tw.Config(silence_timeout=3.0))
    _, local, local_peer = join_locally(world, server)
    world.hosts[server].online = False
    world.run(5.0)
    assert [event.peer for event in world.events(server, tw.Disconnected)] == [remote_peer]
    local_peer.send("still here")
    assert world.receive(local, 1) == ["still here"]


def test_closing_either_end_delivers_what_was_queued(home, direction):
    closer, other = join_locally(home, home.listen()).ends(direction)
    closer.send("last words")
    assert closer.close("bye")
    event = home.expect(other, tw.Disconnected)
    assert (event.reason, event.detail) == (tw.Reason.CLOSED_BY_PEER, "bye")
    assert home.kinds(other) == [tw.Connected, tw.Received, tw.Disconnected]
    assert home.expect(closer, tw.Disconnected).reason is tw.Reason.CLOSED


def test_a_local_player_can_be_kicked(home):
    server, client, peer = join_locally(home, home.listen())
    server.kick(peer, "even the host")
    for endpoint in (server, client):
        event = home.expect(endpoint, tw.Disconnected)
        assert (event.reason, event.detail) == (tw.Reason.KICKED, "even the host")
