"""The arena's Python client with no window: `arena_player.py INVITE NAME`.

It keeps to the top lane, which no wall crosses. It prints what it sees as lines of JSON, and obeys
lines of `say TEXT` and `shoot NAME`.
"""

import json
import math
import queue
import sys
import threading
import time

from examples.arena.client import ArenaClient, dial
from examples.arena.options import Options
from examples.arena.protocol import Command

LANE = 50


def read(orders):
    for line in open(0, "rb", buffering=0):  # noqa: SIM115 - a buffer's lock would block the exit
        orders.put(line.decode().rstrip("\r\n").partition(" ")[::2])
    orders.put(("leave", ""))


def main(invite, name):
    client = ArenaClient(dial(invite, Options(name=name)))
    orders = queue.SimpleQueue()
    threading.Thread(target=read, args=[orders], daemon=True).start()
    target = shown = None
    while client.ended is None:
        time.sleep(1 / 30)
        me, names = client.me, {score.id: score.name for score in client.board.scores}
        ships = {names.get(ship.player): ship for ship in client.ships}
        match None if orders.empty() else orders.get():
            case ("say", text):
                client.say(text)
            case ("shoot", target):
                pass
            case ("leave", _):
                break
        command = Command(y=-1 if me and me.y > LANE + 40 else 0)
        if target and me.reload:
            target = None
        elif target:
            command = Command(
                aim=math.atan2(ships[target].y - me.y, ships[target].x - me.x), fire=True
            )
        client.update(command)
        seen = me and {
            "via": client.endpoint.server.via,
            "ships": {
                name: {"x": s.x, "y": s.y, "aim": s.aim, "away": s.away}
                for name, s in ships.items()
            },
            "bullets": len(client.bullets),
            "points": {score.name: score.points for score in client.board.scores},
            "chat": [[line.name, line.text] for _, line in client.chat],
        }
        if seen != shown:
            print(json.dumps(shown := seen), flush=True)
    client.endpoint.close()
    sys.exit(client.ended)


main(*sys.argv[1:])
