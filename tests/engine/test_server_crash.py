"""Players can tell a server that died of an exception from one that was closed."""

import pytest

import tickwire as tw


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_only_an_exception_is_called_a_crash_and_queued_messages_arrive(world, error):
    server, client, peer = world.join(world.listen())
    with pytest.raises(error), server:
        peer.send("last words")
        raise error
    gone = world.expect(client, tw.Disconnected, timeout=0.5)
    assert gone.reason is tw.Reason.CLOSED_BY_PEER
    assert ("has crashed" in gone.detail) == (error is ZeroDivisionError)
    assert world.messages(client) == ["last words"]


def test_a_crashed_server_waits_for_a_dead_player_no_longer_than_close_does(world):
    server, client, peer = world.join(world.listen())
    world.crash(client)
    began = server.time()
    with pytest.raises(ZeroDivisionError), server:
        peer.send("last words")
        raise ZeroDivisionError
    assert server.time() - began == pytest.approx(5, abs=0.5)
