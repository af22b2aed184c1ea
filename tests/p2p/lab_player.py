"""One player in the NAT lab. Each line of its input is a call, and it prints the result."""

import asyncio
import json
import sys
import time
from functools import partial

import tickwire as tw
from tickwire import aio


class Player:
    def __init__(self, kind="session"):
        self.kind = kind  # of the game that it hosts or joins by a code
        self.endpoint = None
        self.events = []

    def host(self, **options):
        start = partial(tw.listen, ":0") if self.kind == "server" else tw.host_session
        self.endpoint = start(**options)
        return self.endpoint.code

    def join(self, code, **options):
        start = tw.connect if self.kind == "server" else tw.join_session
        self.endpoint = start(code, **options)
        return self.endpoint.id

    def serve(self, name):
        self.endpoint = tw.listen(":0")
        self.endpoint.advertise(name)

    def connect(self, invite):
        with tw.connect(invite) as client:
            return client.connected

    def browse(self):
        with tw.discover() as discovery:
            time.sleep(1)
            return sorted([each.name, each.invite, each.code] for each in discovery.poll())

    def browse_with_asyncio(self):
        async def browse():
            async with aio.discover() as discovery:
                await asyncio.sleep(1)
                return sorted([each.name, each.invite, each.code] for each in discovery.poll())

        return asyncio.run(browse())

    def count_to(self, count):
        """Send the numbers reliably, a hundred a second."""
        for number in range(count):
            self.endpoint.send(number)
            self.events += self.endpoint.poll()
            time.sleep(0.01)

    def state(self):
        endpoint = self.endpoint
        self.events += endpoint.poll()
        peers = [endpoint.server] if isinstance(endpoint, tw.Client) else endpoint.peers
        return {
            "host": getattr(endpoint, "host_id", 0),
            "peers": len(peers),
            "routes": [peer.route for peer in peers],
            "ips": [peer.address[0] for peer in peers],
            "messages": [event.message for event in self.events if isinstance(event, tw.Received)],
            "moves": [event.route for event in self.events if isinstance(event, tw.RouteChanged)],
        }


if __name__ == "__main__":
    player = Player(*sys.argv[1:])
    for line in sys.stdin:
        name, arguments, options = json.loads(line)
        target = player if hasattr(player, name) else player.endpoint
        try:
            result = getattr(target, name)(*arguments, **options)
        except tw.ConnectError as error:
            result = error.reason.name
        print(json.dumps(result), flush=True)
