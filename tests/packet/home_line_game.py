"""The two programs of test_kernel_queue.py: a host, and all its players in one process.

Arguments: the side, the game and the transport. Each waits for a line of input between its steps.
"""

import contextlib
import json
import os
import select
import struct
import sys
import time

import tickwire as tw

STAMP = struct.Struct("d")
MAP_BLOCK = 10_000
TROUBLE = (tw.Interrupted, tw.Disconnected, tw.HostChanged, tw.SessionEnded)
LONGEST = 60

clock = time.monotonic


def say(value):
    print(json.dumps(value), flush=True)


def hear():
    return json.loads(sys.stdin.readline())


def trouble(events, start):
    seen = f"the {sys.argv[1]} saw at {clock() - start:.1f} s"
    return [f"{seen}: {event}" for event in events if isinstance(event, TROUBLE)]


def host(game, transport):
    if game["session"]:
        endpoint = tw.host_session()
        say(endpoint.code)
    else:
        endpoint = tw.listen("192.168.1.1:0")
        say(endpoint.invite())
    while len(endpoint.peers) < game["players"] + game["joiners"]:
        endpoint.poll(0.05)
    start = hear()
    players, joiners = endpoint.peers[: game["players"]], endpoint.peers[game["players"] :]
    for joiner in joiners:
        for _ in range(game["map"] // MAP_BLOCK):
            joiner.send_reliable(bytes(MAP_BLOCK))
    incidents, ticks = [], 0
    while clock() < start + LONGEST and not select.select([sys.stdin], [], [], 0)[0]:
        if clock() >= start + ticks / game["hz"]:
            ticks += 1
            for player in players:
                player.send_unreliable_sequenced(STAMP.pack(clock()).ljust(game["size"]))
        incidents += trouble(endpoint.poll(max(start + ticks / game["hz"] - clock(), 0)), start)
    say(incidents)
    return [endpoint]


def players(game, transport):
    target, count = hear(), game["players"] + game["joiners"]
    if game["session"]:
        endpoints = [tw.join_session(target) for _ in range(count)]
    else:
        endpoints = [tw.connect(target, transport=transport) for _ in range(count)]
    say("joined")
    start = hear()
    maps = game["joiners"] * game["map"]
    states, incidents, downloaded = [], [], 0
    carried = [0] * game["seconds"]  # bytes in each second
    last_round = start
    while (this_round := clock()) < start + game["seconds"] and not 0 < maps <= downloaded:
        for number, endpoint in enumerate(endpoints):
            events = endpoint.poll()
            incidents += trouble(events, start)
            for message in (event.message for event in events if isinstance(event, tw.Received)):
                carried[int(this_round - start)] += len(message)
                if len(message) == MAP_BLOCK:
                    downloaded += MAP_BLOCK
                    continue
                # It had not arrived when the last round began. Time in which this process was
                # not running is therefore no part of its age.
                age = last_round - STAMP.unpack_from(message)[0]
                states.append({"player": number, "at": this_round - start, "age": age})
        last_round = this_round
        time.sleep(game["frame"])
    say({"states": states, "incidents": incidents, "carried": carried[: int(clock() - start)]})
    return endpoints


if __name__ == "__main__":
    # To congestion control, a wait for the CPU looks like a queue. These processes mostly sleep,
    # so they go first. Linux may share the CPU by session before it looks at priority.
    os.setsid()
    with contextlib.suppress(PermissionError):
        os.nice(-15)
    side = {"host": host, "players": players}[sys.argv[1]]
    endpoints = side(json.loads(sys.argv[2]), sys.argv[3])
    sys.stdin.read()  # they stay open until the test ends, so that no side sees the other leave
