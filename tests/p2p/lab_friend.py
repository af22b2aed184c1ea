"""A whole game in the NAT lab. Its loop never stops, and takes calls as `lab_player.py` does."""

import json
import queue
import sys
import threading
import time
from collections import defaultdict

import friends_game

import tickwire as tw


class Friend:
    def __init__(self, release):
        self.game = getattr(friends_game, release)
        self.server = self.client = None
        self.talking = False
        self.sent = 0
        self.heard = defaultdict(list)  # by the sender's id; the server's is 0
        self.endings = []

    def host(self, rendezvous):
        options = {"max_peers": 3, "hold_seats": 60, "authenticate": lambda attempt: attempt.login}
        self.server = tw.listen(":0", self.game.schema, rendezvous=rendezvous, **options)
        self.client = self.server.connect_local(login="host")
        return self.server.code

    def join(self, code, **options):
        began = time.monotonic()
        try:
            client = self.client = tw.connect(code, self.game.schema, **options)
        except tw.ConnectError as error:
            return {"reason": error.reason.name, "detail": error.detail}
        took = time.monotonic() - began
        return {"id": client.id, "ticket": client.ticket, "rejoined": client.rejoined, "took": took}

    def talk(self, talking):
        self.talking = talking
        return self.sent

    def state(self):
        peers = [] if self.server is None else self.server.peers
        return {
            "peers": sorted([peer.id, peer.user, peer.version, peer.rejoined] for peer in peers),
            "routes": [peer.route for peer in peers],
            "endings": self.endings,
            **{f"heard from {sender}": self.heard[sender] for sender in range(4)},
        }

    def frame(self):
        for end in (self.server, self.client):
            if end is None:
                continue
            if self.talking:
                end.send(self.game.Chat(self.sent))
            for event in end.poll():
                if isinstance(event, tw.Received):
                    self.heard[event.peer.id].append(event.message.number)
                elif isinstance(event, tw.Disconnected):
                    self.endings.append([event.peer.id, event.reason.name, event.seat_held])
        self.sent += self.talking


def read_calls(calls):
    for line in sys.stdin:
        calls.put(json.loads(line))
    calls.put(None)


if __name__ == "__main__":
    friend, calls = Friend(sys.argv[1]), queue.Queue()
    threading.Thread(target=read_calls, args=[calls], daemon=True).start()
    while True:
        friend.frame()
        try:
            call = calls.get(timeout=1 / 30)
        except queue.Empty:
            continue
        if call is None:
            break
        name, arguments, options = call
        print(json.dumps(getattr(friend, name)(*arguments, **options)), flush=True)
