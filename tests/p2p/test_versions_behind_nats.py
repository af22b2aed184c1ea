"""Mixed versions through a rendezvous, on a lossy link."""

import msgspec
import pytest
from p2p_support import Party

import tickwire as tw

LOSSY = tw.Link(latency=0.03, jitter=0.02, loss=0.1)


class Chat(msgspec.Struct):
    text: str


def game(version, oldest=1):
    """Each version has a type and a channel of its own, which sort before the shared ones."""
    own = msgspec.defstruct(f"Added{version}", [(f"field{n}", int) for n in range(300)])
    names = [*(f"added{n}" for n in range(version)), "chat"]
    channels = [tw.Channel(name, tw.Delivery.RELIABLE) for name in names]
    messages = [own, tw.MessageType(Chat, channel="chat")]
    return tw.Schema("caves", version, channels=channels, messages=messages, oldest=oldest)


@pytest.mark.parametrize("seed", range(2))
def test_a_server_with_a_code_is_listed_for_and_joined_by_other_versions(seed):
    with Party(LOSSY, seed=seed, frame=0.05) as party:
        party.start_node()
        server = party.serve(game(3, oldest=2))
        server.advertise("Friday", public=True)
        clients = [party.visit(server, game(version)).client for version in (2, 4)]
        with pytest.raises(tw.ConnectError, match=r"^You must update") as refusal:
            party.visit(server, game(1))
        assert refusal.value.version == 3
        assert server.send(Chat("hi")) == 2
        assert [party.receive(client, 1) for client in clients] == [[Chat("hi")]] * 2
        for version, compatible in [(1, False), (2, True)]:
            host = party.net.host()
            with tw.discover(game(version), rendezvous=party.invite, network=host) as browser:
                assert [each.compatible for each in party.until(browser.poll)] == [compatible]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_session_of_four_versions_outlives_its_host(seed):
    with Party(LOSSY, seed=seed, frame=0.05) as party:
        host = party.found(game(2))
        members = [party.enter(host, game(version)) for version in (1, 3, 4)]
        party.run(1)
        party.crash(host)
        party.until(lambda: members[0].is_host)
        members.append(party.enter(members[0], game(5)))
        party.until(lambda: all(len(member.peers) == 3 for member in members))
        for member in members:
            member.send(Chat("hi"))
        assert [party.receive(member, 3) for member in members] == [[Chat("hi")] * 3] * 4
