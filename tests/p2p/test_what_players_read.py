"""What a player reads when joining fails, by an invite, a server's code or a session's."""

import pytest

import tickwire as tw
from support import check_sentence

QUICK = tw.Config(connect_timeout=2)


class Door:
    """One way to start a game and join it."""

    def __init__(self, party, kind):
        self.party, self.kind = party, kind
        self.first = "The server" if kind == "invite" else "The game's online service"

    def start(self, schema=None, **options):
        if self.kind == "invite":
            return self.party.listen(schema=schema, **options)
        return (self.party.serve if self.kind == "server" else self.party.found)(schema, **options)

    def join(self, game, schema=None, edit=str, **options):
        """`edit` changes the invite of what is dialled first."""
        party = self.party
        if self.kind == "invite":
            return party.connect(edit(game.invite()), schema, **options)
        join = party.connect if self.kind == "server" else party.enter
        return join(game.code, schema, rendezvous=edit(party.net.rendezvous()), **options)

    def refusal(self, game, schema=None, **options):
        with pytest.raises(tw.ConnectError) as caught:
            self.join(game, schema, config=QUICK, **options)
        check_sentence(caught.value.detail)
        return caught.value.detail


@pytest.fixture(params=["invite", "server", "session"])
def door(party, request):
    return Door(party, request.param)


def test_a_network_that_blocks_the_game(party, door):
    def without_tunnel(invite):
        return invite.replace("?web", "")

    detail = door.refusal(door.start(), host=party.net.host(udp=False), edit=without_tunnel)
    assert detail.startswith(f"{door.first} did not answer.")
    assert "try another network" in detail


def test_a_name_that_is_not_found(door):
    detail = door.refusal(door.start(), edit=lambda it: "nowhere.example" + it[it.rindex(":") :])
    assert detail.startswith(f"{door.first} could not be reached. The name nowhere.example was not")


def test_another_machine_at_the_address(door):
    other = tw.Identity.generate().fingerprint
    detail = door.refusal(door.start(), edit=lambda it: f"{it.partition('#')[0]}#{other}")
    assert "is not the one that the game expected" in detail


def test_a_game_that_has_stopped_letting_players_in(door):
    game = door.start()
    game.accepting = False
    assert "not accepting players" in door.refusal(game)


def test_a_full_game(party, door):
    game = door.start(**{"max_members": 2} if door.kind == "session" else {"max_peers": 1})
    door.join(game)
    party.run(0.2)
    assert "The game is full" in door.refusal(game)


def test_a_login_that_is_never_decided(party, door):
    game = door.start(authenticate=lambda attempt: None)
    client = door.join(game, wait=False, config=QUICK)
    with party.unpolled(game):
        detail = party.expect(client, tw.ConnectFailed).detail
    check_sentence(detail)
    assert "Try" in detail


def test_an_old_version_is_told_to_update_before_what_differs(door):
    detail = door.refusal(door.start(tw.Schema("caves", version=2)), tw.Schema("caves", version=1))
    for_player, cause = detail.split(" Details: ")
    assert for_player.startswith("You must update the game")
    assert "version 2" in cause


def test_requests_that_get_no_answer(party, door):
    game = door.start()
    player = door.join(game)
    peer = party.expect(player, tw.Connected).peer
    calls = [peer.request(b"?", timeout=0.5), peer.request(b"?"), peer.request(b"?", timeout=60)]
    party.until(lambda: len(party.events(game, tw.Requested)) == 3)
    party.events(game, tw.Requested)[1].call.fail()
    party.run(1)
    player.close(linger=0)
    party.run(0.1)
    for call, words in zip(calls, ["timed out", "refused", "disconnected"], strict=True):
        with pytest.raises(tw.RequestError, match=words) as caught:
            call.result()
        check_sentence(str(caught.value))
