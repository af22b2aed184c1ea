"""Closing, disconnecting and kicking."""

import pytest

import tickwire as tw
from support import KIB, MODES, RELIABLE, noise, numbered


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.complete], ids=str)
def test_close_delivers_what_is_queued_and_then_says_goodbye(world, direction, mode):
    closer, other = world.pair().ends(direction)
    sent = [numbered(n, 300) for n in range(100)]
    for message in sent:
        mode.send(closer, message)
    assert closer.close("good game") is True
    goodbye = world.expect(other, tw.Disconnected)
    world.run(1)
    assert sorted(world.messages(other)) == sent
    assert world.kinds(other) == [tw.Connected, *[tw.Received] * 100, tw.Disconnected]
    assert (goodbye.reason, goodbye.detail) == (tw.Reason.CLOSED_BY_PEER, "good game")
    assert world.kinds(closer) == [tw.Connected, tw.Disconnected]
    assert world.events(closer)[-1].reason is tw.Reason.CLOSED


def test_a_clean_close_does_not_wait_out_the_linger(world, direction):
    closer, _ = world.pair().ends(direction)
    start = world.time()
    assert closer.close() is True
    assert world.time() - start < 1


def test_close_gives_up_after_the_linger_and_says_so(world, direction):
    closer, other = world.pair().ends(direction)
    world.hosts[other].online = False
    closer.send_reliable(b"never acknowledged")
    start = world.time()
    assert closer.close(linger=1.5) is False
    assert world.time() - start == pytest.approx(1.5, abs=0.1)
    assert world.expect(closer, tw.Disconnected).reason is tw.Reason.CLOSED


@pytest.mark.parametrize("background", [True, False], ids=["on the service thread", "in polls"])
def test_close_without_waiting_finishes_later(world, direction, background):
    closer, other = world.pair(config=tw.Config(background=background)).ends(direction)
    closer.send_reliable(noise(50 * KIB))
    start = world.time()
    closer.close(wait=False)
    assert world.time() == start
    if background:
        world.polled.remove(closer)
    assert world.expect(other, tw.Disconnected, timeout=4).reason is tw.Reason.CLOSED_BY_PEER
    assert world.messages(other) == [noise(50 * KIB)]


def test_close_may_be_repeated_and_later_polls_run_dry(world):
    server, client, peer = world.pair()
    peer.send_reliable(b"unread")
    world.wait(0.5)
    client.close("first")
    client.close("second")
    assert not client.connected
    assert [type(event) for event in client.poll()] == [tw.Received, tw.Disconnected]
    assert client.poll() == client.poll(0.1) == []
    world.run(1)
    assert [event.detail for event in world.events(server, tw.Disconnected)] == ["first"]


def test_leaving_a_with_block_closes(world):
    server, client, _ = world.pair()
    with client as entered:
        assert entered is client
        client.send_reliable(b"last words")
    assert world.expect(server, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER
    assert world.messages(server) == [b"last words"]


def test_close_cancels_a_pending_connect(world):
    server = world.listen()
    client = world.connect(server, wait=False)
    client.close()
    world.run(15)
    assert world.kinds(client) == [tw.ConnectFailed]
    assert world.events(client)[0].reason is tw.Reason.CLOSED
    assert world.kinds(server) == []


def test_a_closing_server_tells_every_client(world):
    server = world.listen()
    clients = [world.join(server).client for _ in range(3)]
    server.close("maintenance")
    for client in clients:
        goodbye = world.expect(client, tw.Disconnected, timeout=1)
        assert (goodbye.reason, goodbye.detail) == (tw.Reason.CLOSED_BY_PEER, "maintenance")
    world.run(0.1)
    assert [e.reason for e in world.events(server, tw.Disconnected)] == [tw.Reason.CLOSED] * 3
    assert server.peers == []


def test_both_ends_may_close_at_once(world):
    server, client, _ = world.pair()
    for endpoint in (server, client):
        endpoint.send_reliable(b"bye")
        endpoint.close(wait=False)
    world.run(6)
    for endpoint in (server, client):
        [goodbye] = world.events(endpoint, tw.Disconnected)
        assert goodbye.reason is tw.Reason.CLOSED
        assert world.kinds(endpoint)[-1] is tw.Disconnected


def test_disconnect_is_graceful_and_never_blocks(world):
    server, client, peer = world.pair()
    bystander = world.join(server)
    peer.send_reliable(noise(30 * KIB))
    start = world.time()
    peer.disconnect("round over")
    assert world.time() == start
    goodbye = world.expect(client, tw.Disconnected)
    assert (goodbye.reason, goodbye.detail) == (tw.Reason.CLOSED_BY_PEER, "round over")
    assert world.messages(client) == [noise(30 * KIB)]
    assert world.expect(server, tw.Disconnected).reason is tw.Reason.CLOSED
    world.check_talks(bystander)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_sending_after_this_end_has_closed_raises(world, mode):
    server, client, peer = world.pair()
    peer.disconnect()
    with pytest.raises(tw.NotConnected):
        mode.send(peer, b"late")
    for endpoint in (client, server):
        endpoint.close()
        with pytest.raises(tw.NotConnected):
            mode.send(endpoint, b"late")


def test_sending_to_a_peer_that_has_left_gives_zero_and_is_counted(world, direction):
    pair = world.pair()
    sender, receiver = pair.way(direction)
    receiver.close()
    world.until(lambda: not sender.connected)
    before = sender.stats.dropped_on_send
    assert [mode.send(sender, b"anyone?") for mode in MODES] == [0] * len(MODES)
    assert sender.stats.dropped_on_send == before + len(MODES)


def test_a_kick_is_immediate_and_discards_both_queues(world):
    server, client, peer = world.pair()
    for mode in MODES:
        mode.send(client, b"arrived but unread")
    world.wait(0.5)
    client.send_reliable(b"in flight")
    client.flush()
    peer.send_reliable(b"queued but unsent")
    server.kick(peer, "cheating")
    assert not peer.connected
    assert server.peers == []
    assert RELIABLE.send(peer, b"late") == 0
    world.run(1)
    for endpoint in (server, client):
        assert world.kinds(endpoint) == [tw.Connected, tw.Disconnected]
        assert world.events(endpoint)[-1].reason is tw.Reason.KICKED
    assert world.events(client)[-1].detail == "cheating"


def test_a_kick_is_heard_though_its_first_datagram_is_lost(world):
    server, client, peer = world.pair()
    with world.blackout():
        server.kick(peer)
        server.flush()
        world.step()
    assert world.expect(client, tw.Disconnected, timeout=5).reason is tw.Reason.KICKED


def test_kicking_twice_reports_once(world):
    server, _, peer = world.pair()
    server.kick(peer)
    server.kick(peer)
    world.run(1)
    server.kick(peer)
    world.run(0.1)
    assert world.kinds(server) == [tw.Connected, tw.Disconnected]


def test_the_other_ends_words_cannot_steer_a_terminal(world):
    server, client, _ = world.pair()
    client.close("bye\x1b[2J\nnext line, café")
    detail = world.expect(server, tw.Disconnected).detail
    assert detail == r"bye\x1b[2J\nnext line, café"


def test_a_very_long_farewell_does_not_stop_the_goodbye(world):
    server, client, peer = world.pair()
    server.kick(peer, "é" * 5000)
    goodbye = world.expect(client, tw.Disconnected, timeout=1)
    assert goodbye.reason is tw.Reason.KICKED
    assert goodbye.detail == "é" * 256  # 512 bytes


def test_disconnecting_a_peer_that_has_gone_does_not_make_sends_raise(world):
    server, client, peer = world.pair()
    client.close()
    world.expect(server, tw.Disconnected)
    peer.disconnect()
    assert peer.send(b"too late") == 0


def test_a_send_after_close_raises_even_if_the_server_left_first(world):
    server, client, _ = world.pair()
    server.close()
    world.expect(client, tw.Disconnected)
    assert client.send(b"too late") == 0
    client.close()
    with pytest.raises(tw.NotConnected):
        client.send(b"after closing")


def test_a_detail_keeps_the_spaces_of_other_scripts(world):
    server, client, peer = world.pair()
    detail = "Banni\u00a0! \u3055\u3088\u306a\u3089\u3000"
    server.kick(peer, detail)
    assert world.expect(client, tw.Disconnected).detail == detail
