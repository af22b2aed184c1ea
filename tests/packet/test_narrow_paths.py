"""Paths that drop large datagrams: `packet_budget` is a ceiling."""

import random
from dataclasses import replace

import pytest

import tickwire as tw
from support import MODES, UNRELIABLE, World, check_promise, check_sentence, noise, numbered

WIDE = tw.Link(latency=0.03)
RELIABLE_MODES = [mode for mode in MODES if mode.reliable]


def narrow(mtu, **changes):
    return replace(WIDE, mtu=mtu, **changes)


@pytest.mark.parametrize("mtu", [1100, 550])
@pytest.mark.parametrize("mode", RELIABLE_MODES, ids=str)
def test_a_path_that_is_narrow_from_the_start_delivers_within_three_seconds(direction, mode, mtu):
    with World("rudp", narrow(mtu)) as world:
        sender, receiver = world.pair().way(direction)
        mode.send(sender, noise(20_000))
        assert world.receive(receiver, 1, timeout=3) == [noise(20_000)]
        assert mtu - 100 < sender.stats.packet_size <= mtu


@pytest.mark.parametrize("mtu", [1100, 550])
@pytest.mark.parametrize(("loss", "within"), [(0, 3), (0.05, 6)], ids=["clean", "lossy"])
@pytest.mark.parametrize("size", [1140, 40_000], ids=["whole", "fragments"])
def test_a_path_may_narrow_one_way_in_mid_transfer(direction, mtu, loss, within, size):
    slow = tw.Link(bandwidth=100_000, loss=loss)
    with World("rudp", WIDE) as world:
        pair = world.pair()
        sender, receiver = pair.way(direction)
        world.hosts[receiver].downlink = slow
        sent = [noise(size, seed) for seed in range(40_000 // size)]
        for message in sent:
            sender.send_reliable(message)
        world.run(0.05)
        world.hosts[receiver].downlink = replace(slow, mtu=mtu)
        sender.send_reliable(noise(20_000))
        assert world.receive(receiver, len(sent) + 1, within) == [*sent, noise(20_000)]
        other, _ = pair.way("up" if direction == "down" else "down")
        assert sender.stats.packet_size <= mtu < other.stats.packet_size == 1200


def test_frames_that_were_cut_for_jumbo_packets_survive_two_falls():
    with World("rudp", WIDE) as world:
        server, client, _ = world.pair(config=tw.Config(packet_budget=9000))
        client.send_reliable(noise(1_000_000))
        world.run(0.02)
        world.net.link = narrow(1472, bandwidth=300_000)
        world.until(lambda: client.server.stats.packet_size == 1452, 3)
        world.net.link = narrow(550)
        assert world.receive(server, 1, timeout=10) == [noise(1_000_000)]
        assert client.server.stats.packet_size == 512


def test_a_long_login_passes_a_narrow_path():
    with World("rudp", narrow(550)) as world:
        server = world.listen(authenticate=lambda request: request.login)
        assert world.join(server, login=noise(4000)).peer.user == noise(4000)


@pytest.mark.parametrize("mtu", [1100, 550])
def test_an_unreliable_sender_recovers(world, direction, mtu):
    pair = world.pair()
    sender, receiver = pair.way(direction)
    other, _ = pair.way("up" if direction == "down" else "down")
    world.net.link = narrow(mtu)

    def frame():
        sender.send_unreliable_sequenced(bytes(1140), key=0)
        other.send_unreliable(b"so no keep-alive is ever needed")

    world.run(2, frame)
    later = [numbered(n, 1140) for n in range(150, 200)]
    world.stream(UNRELIABLE, sender, later)
    world.run(0.5)
    assert world.messages(receiver)[-50:] == later


def test_the_size_rises_again_when_the_path_widens():
    with World("rudp", narrow(550), frame=0.05) as world:
        server, client, _ = world.pair()
        client.send_reliable(noise(20_000))
        world.receive(server, 1)
        world.run(70)
        assert client.server.stats.packet_size == 512
        world.net.link = narrow(1100)
        world.until(lambda: client.server.stats.packet_size == 1024, 32)
        world.net.link = WIDE
        world.until(lambda: client.server.stats.packet_size == 1200, 32)


@pytest.mark.parametrize(("loss", "burst"), [(0.05, 1), (0.3, 1), (0.2, 5)])
def test_plain_loss_does_not_shrink_packets_for_long(loss, burst):
    with World("rudp", WIDE, frame=0.05) as world:
        _, client, _ = world.pair()
        world.net.link = replace(WIDE, loss=loss, burst=burst)
        sizes = []

        def frame():
            client.send_unreliable(bytes(1100))
            sizes.append(client.server.stats.packet_size)

        world.run(60, frame)
        assert sizes.count(1200) > 0.95 * len(sizes)


def test_an_outage_does_not_shrink_packets():
    with World("rudp", WIDE) as world:
        server, client, _ = world.pair()
        sizes = set()
        client.send_reliable(noise(300_000))
        world.run(0.1)
        with world.blackout():
            world.run(5, lambda: sizes.add(client.server.stats.packet_size))
        world.run(3, lambda: sizes.add(client.server.stats.packet_size))
        assert (world.count(server), sizes) == (1, {1200})


def test_an_ordinary_connection_sends_no_probe(world):
    _, client, peer = world.pair()
    before = client.server.stats.bytes_sent, peer.stats.bytes_sent
    world.run(2)
    for end, sent in zip((client.server, peer), before, strict=True):
        assert end.stats.packet_size == 1200
        assert end.stats.bytes_sent - (sent if world.transport == "quic" else 0) < 1200


@pytest.mark.parametrize("mtu", [1100, 550])
def test_on_quic_the_ending_names_the_cause_and_the_cure(direction, mtu):
    with World("quic", WIDE, frame=0.1) as world:
        pair = world.pair()
        world.net.link = narrow(mtu)
        pair.way(direction)[0].send_reliable(noise(20_000))
        for end in pair.ends(direction):
            ending = world.expect(end, tw.Disconnected, 40)
            assert ending.reason is tw.Reason.MAX_RETRIES
            assert "large packets" in ending.detail
            assert "rudp" in ending.detail
            check_sentence(ending.detail)


def test_on_quic_a_failure_to_connect_names_the_cause_and_the_cure(direction):
    with World("quic", WIDE) as world:
        host = world.net.host(**{f"{direction}link": tw.Link(mtu=1100)})
        failure = world.refusal(world.listen(), host=host)
        assert failure.reason is tw.Reason.UNREACHABLE
        assert "large packets" in failure.detail
        assert "rudp" in failure.detail
        check_sentence(failure.detail)


def test_on_quic_a_dead_path_is_not_blamed_on_packet_size():
    retry = tw.RetryPolicy(0.2, 1.0, 15)
    with World("quic", WIDE, frame=0.1) as world:
        server, client, _ = world.pair(config=tw.Config(silence_timeout=None, retry=retry))
        world.hosts[server].online = False
        client.send_reliable(noise(20_000))
        assert "large" not in world.expect(client, tw.Disconnected, 40).detail
        assert "large" not in world.refusal(server).detail


@pytest.mark.slow
def test_every_promise_holds_while_the_paths_of_several_players_keep_changing():
    rng = random.Random(0)
    rough = tw.Link(latency=0.03, jitter=0.01, loss=0.03, duplicate=0.02, reorder=0.05)
    with World("rudp", rough, frame=0.1) as world:
        server = world.listen()
        pairs = [world.join(server) for _ in range(3)]
        sent = {mode: [] for mode in MODES}

        def frame():
            mode = rng.choice(MODES)
            number = sum(map(len, sent.values()))
            sent[mode].append(numbered(number, rng.choice([20, 600, 1140, 9000])))
            for pair in pairs:
                mode.send(pair.peer, sent[mode][-1])

        for _ in range(24):
            for pair in pairs:
                world.hosts[pair.client].link = tw.Link(mtu=rng.choice([550, 800, 1100, None]))
            world.run(5, frame)
        world.run(5)
        for pair in pairs:
            assert pair.client.connected
            for mode in MODES:
                check_promise(mode, sent[mode], world.messages(pair.client, mode.name))
