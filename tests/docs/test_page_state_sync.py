import ast

import pytest

PAGE = "docs/how-to/state-sync.md"


@pytest.mark.runs(PAGE, "game.py", "server.py", "client.py")
def test_a_hero_sees_one_room_at_a_time_and_messages_follow_the_state(page):
    client = page.start("client.py", page.start("server.py").line())
    for room in range(3):
        assert client.line() == f"You see a chest at {100 * room + 80}."
        assert client.line() == f"You find 10 gold, and now have {10 * room + 10}."


@pytest.mark.slow
@pytest.mark.runs(PAGE, "game.py", "member.py")
def test_a_sessions_world_outlives_its_host(page):
    def heroes_once(member, condition):
        while not condition(heroes := ast.literal_eval(member.expect(r"^\{.*")[0])):
            pass
        return heroes

    invite = page.rendezvous()
    host = page.start("member.py", invite)
    code = host.expect(r"The code is (\S+)")[1]
    heroes_once(host, bool)
    guest = page.start("member.py", invite, code)
    before = heroes_once(guest, lambda heroes: heroes.get(2, 0) > 100)
    assert set(before) == {1, 2}

    host.abort()
    after = heroes_once(guest, lambda heroes: 1 not in heroes)
    assert set(after) == {2}
    assert after[2] >= before[2]
    heroes_once(guest, lambda heroes: heroes[2] > after[2])
    newcomer = page.start("member.py", invite, code)
    assert 2 in heroes_once(newcomer, lambda heroes: len(heroes) == 2)
