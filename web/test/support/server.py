"""A server for the client's tests. It echoes and records notes, and obeys commands.

Its argument is JSON: the name of a schema in game.py, and arguments for `listen`. It prints its
code or invite, and runs until its standard input closes.
"""

import json
import sys
import threading
import zlib
from collections import defaultdict

import game
from game import Command, Note, Report

import tickwire as tw

notes = defaultdict(lambda: defaultdict(list))  # by peer id, and then by channel
log = []


def authenticate(attempt):
    if attempt.login == "banned":
        raise tw.Reject("You are banned.\nGo away.", code=-(2**62))
    return attempt.login


def obey(server, peer, command, call):
    match command.name:
        case "report":
            call.reply(Report(notes[peer.id], log, server.time()))
        case "refuse":
            call.fail("Not today.")
        case "ask":
            peer.request(Note(command.amount))
        case "receipt":
            peer.send_reliable(Note(0), receipt=command.amount)
        case "kick":
            server.kick(peer, "Cheating.")


def handle(server, event):
    match event:
        case tw.Connected(peer):
            log.append(f"{peer.id} joined as {peer.user!r} by {peer.via}")
        case tw.Disconnected(peer, reason, detail):
            log.append(f"{peer.id} left: {reason.name} {detail}")
        case tw.Received(peer, Note() as note, channel):
            notes[peer.id][channel].append((note.number, note.key, zlib.crc32(note.pad)))
            if channel.endswith("sequenced"):
                getattr(peer, f"send_{channel}")(note, key=note.key)
            else:
                peer.send(note, channel=channel)
        case tw.Received(peer, Command() as command):
            obey(server, peer, command, None)
        case tw.Requested(peer, command, call):
            obey(server, peer, command, call)
        case tw.RequestFinished(peer, call):
            try:
                log.append(f"{peer.id} answered {call.result().number}")
            except tw.RequestError as error:
                log.append(f"{peer.id} refused: {error}")
        case tw.Delivered(peer, receipt):
            log.append(f"{peer.id} has {receipt}")


def main():
    options = {"web": True} | json.loads(sys.argv[1])
    schema = getattr(game, options.pop("schema", "GAME"))
    config = tw.Config(**options.pop("config", {}))
    parent = threading.Thread(target=sys.stdin.read, daemon=True)
    parent.start()
    with tw.listen(
        "127.0.0.1:0", schema, authenticate=authenticate, config=config, **options
    ) as server:
        print(server.code or server.invite(), flush=True)
        while parent.is_alive():
            for event in server.poll(0.05):
                handle(server, event)


main()
