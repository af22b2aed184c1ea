"""One player in the NAT lab. Each line of its input is a call, and it prints the result."""

import asyncio
import json
import sys
import time

import tickwire as tw
from tickwire import aio


class Player:
    def __init__(self):
        self.endpoint = None
        self.events = []

    def host(self, **options):
        self.endpoint = tw.host_session(**options)
        return self.endpoint.code

    def join(self, code, **options):
        self.endpoint = tw.join_session(code, **options)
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
        session = self.endpoint
        self.events += session.poll()
        return {
            "host": session.host_id,
            "peers": len(session.peers),
            "routes": [peer.route for peer in session.peers],
            "ips": [peer.address[0] for peer in session.peers],
            "messages": [event.message for event in self.events if isinstance(event, tw.Received)],
            "moves": [event.route for event in self.events if isinstance(event, tw.RouteChanged)],
        }


if __name__ == "__main__":
    player = Player()
    for line in sys.stdin:
        name, arguments, options = json.loads(line)
        target = player if hasattr(player, name) else player.endpoint
        try:
            result = getattr(target, name)(*arguments, **options)
        except tw.ConnectError as error:
            result = error.reason.name
        print(json.dumps(result), flush=True)
