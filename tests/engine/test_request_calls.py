"""Requests on blocking endpoints: each ends in exactly one `RequestFinished`."""

import msgspec
import pytest

import tickwire as tw
from support import KIB, noise


class Quote(msgspec.Struct):
    article: str


class Price(msgspec.Struct):
    coins: int


SHOP = tw.Schema(
    "shop",
    messages=[tw.MessageType(Quote, sender="client"), tw.MessageType(Price, sender="server")],
)


def only_finish(world, asker, call):
    """Run until `call` has finished, and a little longer to see that it does so once."""
    world.expect(asker, tw.RequestFinished)
    world.run(0.3)
    (event,) = world.events(asker, tw.RequestFinished)
    assert event.call is call
    return event


@pytest.mark.parametrize("reply", [{"coins": 3}, None, b""], ids=repr)
def test_a_reply_is_the_calls_result(world, direction, reply):
    pair = world.pair()
    asker, answerer = pair.ends(direction)
    asked, _ = pair.way(direction)
    call = asked.request("how much?")
    request = world.expect(answerer, tw.Requested)
    assert request.message == "how much?"
    assert request.peer is (pair.peer if direction == "up" else pair.client.server)
    request.call.reply(reply)
    assert only_finish(world, asker, call).peer is asked
    assert call.result() == call.result() == reply
    assert world.messages(asker) == world.messages(answerer) == []


def test_typed_requests_and_replies_keep_to_the_schema(world):
    server, client, _ = world.pair(SHOP)
    with pytest.raises(tw.UnknownMessage):
        client.request(Price(1))
    call = client.request(Quote("rope"))
    request = world.expect(server, tw.Requested)
    assert request.message == Quote("rope")
    with pytest.raises(tw.UnknownMessage):
        request.call.reply(Quote("rope"))
    request.call.reply(Price(3))
    only_finish(world, client, call)
    assert call.result() == Price(3)


def test_an_invalid_request_never_reaches_the_game(world):
    server, client, _ = world.pair(SHOP)
    call = client.request(Quote(5))
    only_finish(world, client, call)
    assert world.kinds(server) == [tw.Connected, tw.Disconnected]
    assert world.expect(server, tw.Disconnected).reason is tw.Reason.PROTOCOL_ERROR
    with pytest.raises(tw.RequestError, match="disconnected"):
        call.result()


def test_an_invalid_reply_fails_the_call(world):
    server, client, _ = world.pair(SHOP, server_config=tw.Config(check_sends=False))
    call = client.request(Quote("rope"))
    world.expect(server, tw.Requested).call.reply(Price("plenty"))
    only_finish(world, client, call)
    assert world.expect(client, tw.Disconnected).reason is tw.Reason.PROTOCOL_ERROR
    with pytest.raises(tw.RequestError, match="disconnected"):
        call.result()


def test_requests_count_against_their_types_max_rate(world):
    server, client, _ = world.pair(tw.Schema("slow", messages=[tw.MessageType(Quote, max_rate=2)]))
    for _ in range(4):
        client.request(Quote("rope"))
    world.run(0.3)
    assert len(world.events(server, tw.Requested)) == 2
    world.run(1.0)
    assert len(world.events(server, tw.Requested)) == 4


def test_a_refusal_carries_its_detail_escaped(world):
    server, client, _ = world.pair()
    call = client.request("rope")
    world.expect(server, tw.Requested).call.fail("sold out\x1b[2J")
    only_finish(world, client, call)
    with pytest.raises(tw.RequestError, match="sold out") as error:
        call.result()
    assert str(error.value).isprintable()
    assert client.connected


@pytest.mark.parametrize(("options", "seconds"), [({"timeout": 0.5}, 0.5), ({}, 10.0)])
def test_an_unanswered_request_times_out_and_a_late_reply_changes_nothing(world, options, seconds):
    server, client, _ = world.pair()
    start = world.time()
    call = client.request("anyone?", **options)
    world.expect(client, tw.RequestFinished)
    assert world.times(client, tw.RequestFinished) == [pytest.approx(start + seconds, abs=0.03)]
    world.expect(server, tw.Requested).call.reply("too late")
    only_finish(world, client, call)
    with pytest.raises(tw.RequestError, match="timed out"):
        call.result()
    assert client.connected


def test_a_waiting_poll_wakes_for_a_requests_timeout(world):
    _, client, _ = world.pair()
    start = world.time()
    call = client.request("anyone?", timeout=0.3)
    assert client.poll(timeout=5.0) == [tw.RequestFinished(client.server, call)]
    assert world.time() - start == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("ending", ["kick", "server closes", "client closes"])
def test_a_disconnect_finishes_an_open_request_first(world, ending):
    server, client, peer = world.pair()
    call = client.request("anyone?", timeout=60.0)
    world.expect(server, tw.Requested)
    if ending == "kick":
        server.kick(peer)
    else:
        (server if ending == "server closes" else client).close()
    only_finish(world, client, call)
    assert world.kinds(client) == [tw.Connected, tw.RequestFinished, tw.Disconnected]
    with pytest.raises(tw.RequestError, match="disconnected"):
        call.result()


def test_a_player_who_has_left_makes_neither_reply_nor_request_raise(world):
    server, client, peer = world.pair()
    client.request("anyone?")
    request = world.expect(server, tw.Requested)
    client.close()
    world.expect(server, tw.Disconnected)
    request.call.reply("nobody hears this")
    call = peer.request("still there?")
    only_finish(world, server, call)
    with pytest.raises(tw.RequestError, match="disconnected"):
        call.result()


def test_only_the_first_answer_counts(world):
    server, client, _ = world.pair()
    call = client.request("rope")
    answer = world.expect(server, tw.Requested).call
    answer.reply("first")
    with pytest.raises(tw.UsageError, match="has been answered"):
        answer.fail("second")
    only_finish(world, client, call)
    assert call.result() == "first"
    assert client.connected


def test_a_result_asked_for_too_early_is_an_error_that_spoils_nothing(world):
    server, client, _ = world.pair()
    call = client.request("rope")
    with pytest.raises(tw.UsageError, match="has not finished"):
        call.result()
    world.expect(server, tw.Requested).call.reply(3)
    only_finish(world, client, call)
    assert call.result() == 3


def test_replies_find_their_calls_in_any_order_both_ways_on_a_bad_link(world):
    server, client, peer = world.pair()
    world.net.link = tw.Link(latency=0.02, jitter=0.01, loss=0.1, duplicate=0.1, reorder=0.2)
    questions = [noise(20 * KIB if number == 5 else 8, number) for number in range(40)]
    askers = [client, peer] * 20
    calls = [asker.request(q, timeout=60.0) for asker, q in zip(askers, questions, strict=True)]

    def both_have(kind):
        return all(len(world.events(endpoint, kind)) == 20 for endpoint in (server, client))

    world.until(lambda: both_have(tw.Requested))
    for endpoint in (server, client):
        for request in reversed(world.events(endpoint, tw.Requested)):
            request.call.reply(request.message[::-1])
    world.until(lambda: both_have(tw.RequestFinished))
    assert [call.result() for call in calls] == [question[::-1] for question in questions]


@pytest.mark.parametrize("answer", [Price(3), b"three"], ids=["its own", "the request's"])
def test_a_reply_on_a_declared_channel_does_not_wait_behind_a_download(world, answer):
    schema = tw.Schema(
        "shop",
        channels=[tw.Channel(name, tw.Delivery.RELIABLE) for name in ("ask", "tell")],
        messages=[tw.MessageType(Quote, channel="ask"), tw.MessageType(Price, channel="tell")],
    )
    server, client, peer = world.pair(schema)
    world.hosts[client].link = tw.Link(bandwidth=200_000)
    peer.send_reliable(noise(600 * KIB))
    call = client.request(Quote("sword"), timeout=1.5)
    world.expect(server, tw.Requested).call.reply(answer)
    world.expect(client, tw.RequestFinished)
    assert call.result() == answer
    assert not world.messages(client)
