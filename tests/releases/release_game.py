"""A game that runs in a `Worker`, on any version. It may use only what the oldest release has.

Its endpoints are known by number. Peers cross to the test as ids, and reasons as names.
"""

import itertools
from dataclasses import dataclass
from types import SimpleNamespace

from msgspec import Struct

import tickwire as tw


class Chat(Struct):
    text: str


class Position(Struct, array_like=True):
    entity: int
    step: int
    place: tuple[float, float] = (0.5, -1.25)


@dataclass
class Level:
    name: str
    tiles: list[int]


class Buy(Struct):
    amount: int


SCHEMA = tw.Schema(
    "releases",
    channels=[
        tw.Channel("levels", tw.Delivery.RELIABLE, pipeline=[tw.Compress()]),
        tw.Channel("moves", tw.Delivery.RELIABLE_SEQUENCED),
    ],
    messages=[
        Chat,
        Buy,
        tw.MessageType(Level, channel="levels"),
        tw.MessageType(Position, channel="moves", key="entity"),
    ],
)
SCHEMAS = {"typed": SCHEMA, "plain": None, "other": tw.Schema("releases", 2, messages=[Chat])}
BAD_LINK = tw.Link(latency=0.002, loss=0.1, duplicate=0.05, reorder=0.1, seed=1)

endpoints = {}
numbers = itertools.count()


def authenticate(attempt):
    if attempt.login == "stranger":
        raise tw.Reject("Nobody knows you.", 42)
    return {"login": attempt.login}


def open_endpoint(opener, *arguments, schema="typed", lossy=False, mtu=None, **options):
    """`opener` names the function of tickwire's that makes the endpoint."""
    if opener != "listen":
        options["wait"] = False  # the other end may be in this process, waiting to be polled
    if opener != "connect":
        options["authenticate"] = authenticate
    config = tw.Config(simulate=BAD_LINK if lossy else mtu and tw.Link(mtu=mtu))
    number = next(numbers)
    endpoints[number] = getattr(tw, opener)(*arguments, SCHEMAS[schema], config=config, **options)
    return number


def close_all():
    while endpoints:
        endpoints.popitem()[1].close(linger=0)


def find(number, peer_id):
    """The endpoint, or with a `peer_id` that peer of its."""
    endpoint = endpoints[number]
    if peer_id is None:
        return endpoint
    peers = [endpoint.server] if isinstance(endpoint, tw.Client) else endpoint.peers
    return {peer.id: peer for peer in peers}[peer_id]


def use(number, peer_id, name, /, *arguments, **keywords):
    """Call a method, or read an attribute."""
    member = getattr(find(number, peer_id), name)
    result = member(*arguments, **keywords) if callable(member) else member
    return portable(result)


def kick(number, peer_id, detail):
    endpoints[number].kick(find(number, peer_id), detail)


def packets_dropped(number):
    return endpoints[number].simulator.dropped


def poll(number):
    return [handle(event) for event in endpoints[number].poll()]


def handle(event):
    fields = {name: portable(getattr(event, name)) for name in type(event).__match_args__}
    match event:
        case tw.Requested(_, Buy(0), call):
            call.fail("Buy at least one.")
        case tw.Requested(_, Buy(amount), call):
            call.reply(Chat(f"Sold {amount}."))
        case tw.RequestFinished(_, call):
            try:
                fields["result"] = call.result()
            except tw.RequestError as error:
                fields["result"] = str(error)
    return SimpleNamespace(kind=type(event).__name__, **fields)


def portable(value):
    match value:
        case tw.Peer():
            return value.id
        case tw.Reason():
            return value.name
        case tw.Call():
            return None
        case list():
            return [portable(item) for item in value]
    return value


def packet_size(number, peer_id):
    return find(number, peer_id).stats.packet_size
