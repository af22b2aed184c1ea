"""Seeded runs in which members, paths and the rendezvous come and go at random."""

import random

import pytest
from p2p_support import NATS, Party

import tickwire as tw

CONFIG = tw.Config(silence_timeout=8)


def check_events(events):
    """Assert the order that the contract promises, whatever has happened."""
    present, ever, counts = set(), set(), {}
    started = False
    for place, event in enumerate(events):
        match event:
            case tw.Connected(peer):
                assert peer.id not in ever
                ever.add(peer.id)
                present.add(peer)
            case tw.Disconnected(peer, reason):
                assert reason is not tw.Reason.PROTOCOL_ERROR, event
                present.remove(peer)
            case tw.Received(peer, number):
                assert started and peer in present
                assert number == counts.get(peer, number - 1) + 1
                counts[peer] = number
            case tw.RouteChanged(peer) | tw.Interrupted(peer) | tw.Resumed(peer):
                assert peer in present
            case tw.HostChanged(host_id):
                assert all(peer.id >= host_id for peer in present)
            case tw.SessionStarted():
                assert not started
                started = True
            case tw.SessionEnded() | tw.ConnectFailed():
                assert started == isinstance(event, tw.SessionEnded)
                assert not present and place == len(events) - 1


def storm(seed, lan):
    chance = random.Random(seed)
    link = tw.Link(latency=chance.choice([0.005, 0.05]), jitter=0.005, loss=chance.choice([0, 0.1]))
    with Party(link, seed=seed, lan=lan, frame=0.05) as party:
        node = None if lan else party.start_node()
        everyone = party.gather(3, config=CONFIG, host_timeout=3)
        code, sent = everyone[0].code, 0

        def living():
            return [member for member in party.polled if member.connected]

        def talk():
            nonlocal sent
            sent += 1
            for member in living() if sent % 4 == 0 else []:
                member.send(sent // 4)

        for _ in range(8):
            members = living()
            victim = chance.choice(members[:1] + members) if len(members) > 2 else None
            action = chance.choice(["join"] * 3 + ["close", "crash", "kick", "doze", "cut", "node"])
            if action == "join" or victim is None:
                nat = None if lan else chance.choice(NATS)
                everyone.append(party.enter(code, wait=False, nat=nat, config=CONFIG))
            elif action == "close":
                victim.close(wait=False)
            elif action == "crash":
                party.crash(victim)
            elif action == "kick" and victim.is_host and victim.peers:
                victim.kick(chance.choice(victim.peers))
            elif action == "doze":
                party.hosts[victim].online = False
                party.run(chance.uniform(0, 4), talk)
                party.hosts[victim].online = True
            elif action == "cut" and not lan:
                party.cut(victim, chance.choice(members))
            elif action == "node" and not lan:
                node = party.start_node(party.kill_node(node))
            party.run(chance.choice([0, 0.1, 0.3, 1, 3.2]), talk)
        party.frame = 0.25
        party.run(20)
        for member in everyone:
            check_events(party.events(member))
        members = living()
        groups = {frozenset([m.id, *(peer.id for peer in m.peers)]) for m in members}
        assert sum(member.is_host for member in members) == len(groups)
        assert sum(map(len, groups)) == len(members)
        if members and not lan:
            assert len(groups) == 1
            party.meshed([*members, party.enter(code)])
        return len(members)


@pytest.mark.once
@pytest.mark.parametrize("lan", [False, True], ids=["rendezvous", "lan"])
@pytest.mark.parametrize("seed", range(3))
def test_a_storm_leaves_a_whole_mesh_with_one_host(seed, lan):
    assert storm(seed, lan) > 0
