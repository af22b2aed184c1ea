"""Whatever is public is supported for good, so a new name must be a decision made here."""

import dataclasses
import inspect
from importlib import metadata

import pytest

import tickwire as tw
from support import World
from tickwire import aio, sync, testing


def names(text):
    return set(text.split())


SENDS = (
    "send send_reliable send_reliable_unordered send_reliable_sequenced "
    "send_unreliable send_unreliable_sequenced"
)
ENDPOINT = f"{SENDS} poll flush close time stats report simulator"
SERVER = (
    f"{ENDPOINT} address invite code fingerprint peers group accepting kick connect_local advertise"
)
SESSION = f"{ENDPOINT} code id connected host_id is_host peers group accepting kick advertise"
SESSION += " me host ticket rejoined"
CLIENT = f"{ENDPOINT} connected server id request ticket rejoined"
STAGE = "outgoing incoming changes_wire"

# In the order in which `match` takes them.
EVENTS = {
    "Connected": "peer",
    "Received": "peer message channel",
    "Disconnected": "peer reason detail seat_held",
    "SeatFreed": "peer",
    "ConnectFailed": "reason detail code version",
    "Interrupted": "peer",
    "Resumed": "peer",
    "Delivered": "peer receipt",
    "Unconfirmed": "peer receipt",
    "Requested": "peer message call",
    "RequestFinished": "peer call",
    "SessionStarted": "code",
    "SessionEnded": "reason detail",
    "HostChanged": "host_id",
    "RouteChanged": "peer route",
}

ENUMS = {
    "Delivery": "RELIABLE RELIABLE_UNORDERED RELIABLE_SEQUENCED UNRELIABLE UNRELIABLE_SEQUENCED",
    "Overflow": "FAIL DROP_OLDEST DROP_NEWEST",
    "Trust": "ANY",
    "Reason": """CLOSED CLOSED_BY_PEER KICKED TIMEOUT MAX_RETRIES TOO_SLOW RESET PROTOCOL_ERROR
        UNREACHABLE UNTRUSTED REJECTED FULL SCHEMA_MISMATCH VERSION_MISMATCH NOT_FOUND REPLACED""",
}

# Each error's base, arguments that make one, and its own members.
ERRORS = {
    "Error": (Exception, (), ""),
    "ConfigError": (tw.Error, (), ""),
    "ListenError": (tw.Error, (), ""),
    "UsageError": (tw.Error, (), ""),
    "RequestError": (tw.Error, (), ""),
    "ConnectError": (tw.Error, (tw.Reason.FULL,), "reason detail code version"),
    "Reject": (tw.Error, ("No.",), "detail code"),
    "SendError": (tw.Error, (), ""),
    "MessageTooLarge": (tw.SendError, (2, 1), "size limit"),
    "QueueFull": (tw.SendError, ("chat",), "channel"),
    "UnknownMessage": (tw.SendError, (), ""),
    "InvalidMessage": (tw.UnknownMessage, (), ""),
    "WrongChannel": (tw.SendError, (), ""),
    "NotConnected": (tw.SendError, (), ""),
}

CLASSES = {
    "Server": SERVER,
    "Client": CLIENT,
    "Session": SESSION,
    "Discovery": "poll close",
    "Listing": "name info invite code players max_players compatible kind",
    "Peer": f"""{SENDS} id address transport via user connected stats disconnect queued progress
        remote_time request stages drain route rejoined version accepts""",
    "Group": f"{SENDS} add discard",
    "Call": "reply fail result done wait",
    "Attempt": "login address relayed reclaim",
    "PeerStats": """rtt jitter loss bandwidth packets_sent packets_received packets_lost bytes_sent
        bytes_received bytes_resent bytes_redundant duplicates messages_sent messages_received
        dropped_on_send dropped_on_receive queued_bytes packet_size""",
    "EndpointStats": """packets_sent packets_received bytes_sent bytes_received send_errors peers
        refused""",
    "Simulator": "packets dropped waiting next_release link",
    "Web": "url bind proxies origins webtransport",
    "Config": """retry p2p_retry silence_timeout connect_timeout interrupt_after background
        redundancy simulate packet_budget max_packets_per_flush max_message_size send_buffer
        receive_buffer total_buffer upload_limit check_sends""",
    "RetryPolicy": "min_interval max_interval max_count backoff",
    "Link": "latency jitter loss burst duplicate reorder bandwidth max_packets mtu seed police",
    "Schema": """name version channels messages converters raw_bytes oldest entities input tick_rate
        fingerprint""",
    "Converter": "cls wire encode decode",
    "Channel": """name delivery capacity overflow resend_interval packet_budget
        max_messages_per_packet priority pipeline max_age""",
    "MessageType": "type channel max_size sender key max_rate",
    "Stage": STAGE,
    "Compress": STAGE,
    "Identity": "generate load save fingerprint",
}
AIO_CLASSES = {
    "Server": f"{SERVER} ticks",
    "Client": f"{CLIENT} ticks",
    "Tick": "events dt",
    "Session": f"{SESSION} ticks",
    "Discovery": "poll close",
}
TESTING_CLASSES = {
    "Network": "time advance run_until link host set_link rendezvous",
    "Host": "link uplink downlink online udp ip",
}
SYNC_CLASSES = {
    "World": """spawn despawn of place give teleport show hide tick ticks until_tick commit inputs
        seen_by send complete owner_id""",
    "Replica": "get of tick mine smooth input",
    "Smooth": "step wrap",
    "Spawned": "id entity",
    "Despawned": "id entity",
    "Synced": "tick",
}

CALLS = names("listen connect host_session join_session discover")
EXPORTS = {
    tw: {*CALLS, "Event", *EVENTS, *ENUMS, *ERRORS, *CLASSES},
    aio: {*CALLS, *AIO_CLASSES},
    sync: {*SYNC_CLASSES, "OwnerOnly"},
    testing: set(TESTING_CLASSES),
}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def check_members(module, expected, instances):
    """Instances are examined because a class does not show what `__init__` sets."""
    by_class = {type(instance): instance for instance in instances}
    found = {name: public(by_class[getattr(module, name)]) for name in expected}
    assert found == {name: names(members) for name, members in expected.items()}


@pytest.mark.parametrize("module", EXPORTS, ids=lambda module: module.__name__)
def test_a_module_exports_exactly_its_names(module):
    assert sorted(set(module.__all__) - {"__version__"}) == sorted(EXPORTS[module])
    assert all(hasattr(module, name) for name in module.__all__)


def test_nothing_else_shows_in_the_top_package():
    shown = {name for name in public(tw) if not inspect.ismodule(getattr(tw, name))}
    assert shown == EXPORTS[tw]


def test_the_version_is_the_distributions(needs):
    needs(list(metadata.distributions(name="tickwire")), "tickwire to be installed")
    assert tw.__version__ == metadata.version("tickwire")


def test_event_is_the_union_of_all_events():
    assert set(tw.Event.__args__) == {getattr(tw, name) for name in EVENTS} | {
        sync.Spawned,
        sync.Despawned,
        sync.Synced,
    }


@pytest.mark.parametrize("name", EVENTS)
def test_an_event_has_its_fields_in_order(name):
    event = getattr(tw, name)
    assert event.__match_args__ == tuple(EVENTS[name].split())
    assert public(event) == names(EVENTS[name])


@pytest.mark.parametrize("name", ENUMS)
def test_an_enum_has_its_members(name):
    assert set(getattr(tw, name).__members__) == names(ENUMS[name])


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_has_its_base_and_members(name):
    base, arguments, members = ERRORS[name]
    error = getattr(tw, name)(*arguments)
    assert isinstance(error, base)
    assert isinstance(error, OSError) == (name == "ListenError")
    assert public(error) - public(OSError()) == names(members)


def test_the_blocking_classes_have_exactly_their_members():
    attempts = []
    config = tw.Config(simulate=tw.Link())
    schema = tw.Schema("names")
    ready = dataclasses.make_dataclass("Ready", [])
    with World() as world:
        server = world.listen(authenticate=attempts.append, config=config)
        _, client, peer = world.join(server)
        live = [server, client, peer, server.group(), client.request(b""), *attempts]
        server.advertise("Names")
        discovery = tw.discover(network=world.net)
        live += [world.add(tw.host_session(network=world.net)), discovery, *discovery.poll(1)]
        reports = [peer.stats, server.stats, server.simulator]
        settings = [config, config.retry, config.simulate, schema, tw.Identity.generate()]
        parts = [tw.Channel("chat", tw.Delivery.RELIABLE), tw.MessageType(ready)]
        check_members(
            tw,
            CLASSES,
            [
                *live,
                *reports,
                *settings,
                *parts,
                tw.Converter(complex, str, str, complex),
                tw.Stage(),
                tw.Web(),
                tw.Compress(),
            ],
        )


async def test_the_asyncio_classes_have_exactly_their_members():
    async with (
        aio.listen("127.0.0.1:0") as server,
        aio.connect(server.invite()) as client,
        aio.host_session(rendezvous=server.invite(), wait=False) as session,
    ):
        tick = await anext(aiter(server.ticks(1000)))
        discovery = object.__new__(aio.Discovery)  # a real one would broadcast
        check_members(aio, AIO_CLASSES, [server, client, tick, session, discovery])
        assert type(client.server) is tw.Peer


def test_the_sync_classes_have_exactly_their_members():
    with World() as world:
        server, client, _ = world.pair(tw.Schema("s", input=dataclasses.make_dataclass("Go", [])))
        events = [sync.Spawned(1, None), sync.Despawned(1, None), sync.Synced(1)]
        live = [sync.World(server), sync.Replica(client), sync.Smooth()]
        check_members(sync, SYNC_CLASSES, [*live, *events])


def test_the_testing_classes_have_exactly_their_members():
    network = testing.Network()
    check_members(testing, TESTING_CLASSES, [network, network.host()])


@pytest.mark.parametrize("final", [tw.Peer, tw.Server, tw.Client, aio.Server, aio.Client])
def test_peers_and_endpoints_take_no_subclass(final):
    with pytest.raises(TypeError, match="final"):
        type("Mine", (final,), {"__module__": "game"})
