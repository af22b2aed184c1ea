"""One end of a game on either system. The arguments name a function here, which reports JSON."""

import asyncio
import json
import random
import sys
import time

import tickwire as tw
from tickwire import aio
from tickwire.cli.doctor import build

MESSAGES = [*range(200), "naïve ✓", random.Random(1).randbytes(200_000)]
LIMIT = 60


def report(*values):
    print(json.dumps(values), flush=True)


def events(endpoint):
    end = time.monotonic() + LIMIT
    while time.monotonic() < end:
        yield from endpoint.poll(timeout=1 / 60)
    raise TimeoutError


def echo(event):
    """Returns whether the player has gone."""
    if isinstance(event, tw.Received):
        event.peer.send_reliable(event.message)
    elif isinstance(event, tw.Disconnected):
        report(event.peer.transport, event.reason.name)
    return isinstance(event, tw.Disconnected)


class Echoes:
    def __init__(self, receiver):
        self.heard = []
        for message in MESSAGES:
            receiver.send_reliable(message)

    def complete_with(self, event):
        if isinstance(event, tw.Received):
            self.heard.append(event.message)
        return len(self.heard) == len(MESSAGES)


def blocking_server():
    with tw.listen(":0") as server:
        report(server.invite("127.0.0.1"))
        any(map(echo, events(server)))


def blocking_client(invite, transport):
    with tw.connect(invite, transport=transport) as client:
        echoes = Echoes(client)
        any(map(echoes.complete_with, events(client)))
        report(echoes.heard == MESSAGES)


async def asyncio_server():
    async with asyncio.timeout(LIMIT), aio.listen(":0") as server:
        report(server.invite("127.0.0.1"))
        async for event in server:
            if echo(event):
                break


async def asyncio_client(invite, transport):
    async with asyncio.timeout(LIMIT), aio.connect(invite, transport=transport) as client:
        echoes = Echoes(client)
        async for tick in client.ticks(60):
            if any(map(echoes.complete_with, tick.events)):
                break
        report(echoes.heard == MESSAGES)


def host(rendezvous):
    with tw.host_session(rendezvous=rendezvous) as session:
        report(session.code)
        any(map(echo, events(session)))


def guest(rendezvous, code):
    with tw.join_session(code, rendezvous=rendezvous) as session:
        (peer,) = session.peers
        echoes = Echoes(peer)
        for event in events(session):  # the last may be an echo, or the change of route
            if echoes.complete_with(event) and peer.route == "direct":
                break
        report(echoes.heard == MESSAGES)


if __name__ == "__main__":
    report(sys.platform, build())
    if coroutine := globals()[sys.argv[1]](*sys.argv[2:]):
        asyncio.run(coroutine)
