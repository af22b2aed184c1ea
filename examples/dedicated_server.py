"""An asyncio dedicated server with logins and rooms, and a tiny client to try it.

    python examples/dedicated_server.py serve
    python examples/dedicated_server.py play INVITE red --password swordfish --room lobby

Each room is a race: its members say how hard they run, and the server moves them 20 times a second.
"""

import argparse
import asyncio
import hmac
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct

import tickwire as tw
from tickwire import aio

ROOM_SIZE = 4
FINISH = 10.0  # metres
TOP_SPEED = 10.0  # metres a second
PASSWORDS = {"red": "swordfish", "blue": "marlin"}  # stands in for your account service


class Join(Struct):
    room: Annotated[str, Meta(pattern=r"\A[a-z0-9-]{1,16}\Z")]


class Joined(Struct):
    members: list[str]


class Run(Struct):
    effort: Annotated[float, Meta(ge=0, le=1)]


class Positions(Struct):
    metres: dict[str, float]


RACE = tw.Schema(
    "race",
    messages=[
        tw.MessageType(Join, sender="client", max_size=64, max_rate=2),
        tw.MessageType(Run, sender="client", max_size=64, max_rate=30),
        tw.MessageType(Joined, sender="server"),
        tw.MessageType(Positions, sender="server"),
    ],
)


@dataclass
class Runner:
    name: str
    room: str | None = None
    effort: float = 0.0
    metres: float = 0.0


async def authenticate(attempt: tw.Attempt) -> Runner:
    """Logins are checked side by side, and the ticks go on meanwhile."""
    match attempt.login:
        case {"name": str(name), "password": str(password)}:
            await asyncio.sleep(0.05)  # where you would ask that service
            known = PASSWORDS.get(name)
            if known and hmac.compare_digest(known.encode(), password.encode()):
                return Runner(name)
    raise tw.Reject("Wrong name or password.", code=401)


@dataclass
class Races:
    server: aio.Server
    rooms: dict[str, tw.Group] = field(default_factory=dict)

    async def run(self) -> None:
        async for tick in self.server.ticks(20):
            for event in tick.events:
                self.handle(event)
            # A group drops those who leave by itself, so an empty room is all there is to tidy.
            self.rooms = {name: room for name, room in self.rooms.items() if len(room)}
            for room in self.rooms.values():
                runners: list[Runner] = [peer.user for peer in room]
                for runner in runners:
                    runner.metres = min(FINISH, runner.metres + runner.effort * TOP_SPEED * tick.dt)
                room.send_unreliable_sequenced(Positions({r.name: r.metres for r in runners}))

    def handle(self, event: tw.Event) -> None:
        match event:
            case tw.Connected(peer):
                for other in self.server.peers:
                    if other.id < peer.id and other.user.name == peer.user.name:
                        self.server.kick(other, "You have signed in somewhere else.")
            case tw.Requested(peer, Join(name), call):
                room = self.rooms.setdefault(name, self.server.group())
                if peer not in room and len(room) >= ROOM_SIZE:
                    call.fail("That room is full.")
                    return
                if peer.user.room in self.rooms:
                    self.rooms[peer.user.room].discard(peer)
                peer.user = Runner(peer.user.name, name)
                room.add(peer)
                call.reply(Joined([member.user.name for member in room]))
            case tw.Received(peer, Run(effort)):
                peer.user.effort = effort
            case tw.Received(peer) | tw.Requested(peer):
                self.server.kick(peer, "That message is not part of this game.")


async def serve(address: str, identity: str | None) -> None:
    async with aio.listen(address, RACE, identity=identity, authenticate=authenticate) as server:
        # Docker and systemd stop a server with SIGTERM. Unhandled, it leaves no time for a goodbye.
        loop, racing = asyncio.get_running_loop(), asyncio.create_task(Races(server).run())
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(racing.cancel))
        print(server.invite(), flush=True)
        with suppress(asyncio.CancelledError):  # Ctrl-C cancels too
            await racing
        await server.close("The server has shut down.")


async def play(invite: str, name: str, password: str, room: str) -> None:
    async with aio.connect(invite, RACE, login={"name": name, "password": password}) as client:
        joined = await client.request(Join(room))
        print(f"In {room}: {joined.members}")
        client.send(Run(effort=1.0))
        async for event in client:
            match event:
                case tw.Received(_, Positions(metres)):
                    print({runner: round(far, 1) for runner, far in metres.items()})
                    if metres[name] >= FINISH:
                        print("Finished!")
                        return
                case tw.Disconnected(_, reason, detail):
                    print(detail or reason.name)
                    return


def main() -> None:
    parser = argparse.ArgumentParser(description="A dedicated server with logins and rooms.")
    commands = parser.add_subparsers(dest="command", required=True)
    server = commands.add_parser("serve", help="run the server and print its invite")
    server.add_argument("--listen", default="127.0.0.1:7777", metavar="HOST:PORT")
    server.add_argument("--identity", metavar="FILE", help="a key file, to keep the same invite")
    client = commands.add_parser("play", help="sign in, join a room and run one race")
    client.add_argument("invite")
    client.add_argument("name")
    client.add_argument("--password", required=True)
    client.add_argument("--room", default="lobby")
    args = parser.parse_args()
    try:
        with suppress(KeyboardInterrupt):
            if args.command == "serve":
                asyncio.run(serve(args.listen, args.identity))
            else:
                asyncio.run(play(args.invite, args.name, args.password, args.room))
    except tw.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
