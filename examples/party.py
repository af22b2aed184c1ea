"""Odd One Out: a party game for the terminal, which goes on when its host quits.

Each round, everybody picks a number from 1 to 9, and the lowest that nobody else picked wins. The
host sends everybody the whole score after each round, so that any member can take over from it.

    python examples/party.py --name Ann               # prints a code
    python examples/party.py --name Bob K7QM-4XPD

That works on a LAN. Over the internet, give both the same --rendezvous INVITE.
"""

import argparse
import queue
import signal
import sys
import threading
from collections import Counter
from typing import Annotated

import msgspec

import tickwire as tw

Name = Annotated[str, msgspec.Meta(max_length=20)]


class Pick(msgspec.Struct):
    round: int
    number: Annotated[int, msgspec.Meta(ge=1, le=9)]


class Hello(msgspec.Struct):
    name: Name


class Board(msgspec.Struct):
    round: int
    points: dict[int, int]  # by member id
    news: str = ""


PARTY = tw.Schema(
    "odd-one-out",
    messages=[
        tw.MessageType(Hello, max_rate=1),
        tw.MessageType(Pick, max_rate=10),
        tw.MessageType(Board, sender="server", max_size=4096),  # "server" is whoever hosts
    ],
)


def show(text: str) -> None:
    """Text from the network must not be able to steer the terminal."""
    print("".join(c if c.isprintable() else "?" for c in text), flush=True)


class Game:
    def __init__(self, session: tw.Session, name: str) -> None:
        self.session = session
        self.names = {session.id: name}
        self.board = Board(0, {})
        self.pick: Pick | None = None
        self.picks: dict[int, Pick] = {}  # the host's

    def name(self, member: int) -> str:
        return self.names.get(member, f"Player {member}")

    def handle(self, event: tw.Event) -> None:
        session = self.session
        match event:
            case tw.SessionStarted(code):
                show(f"Friends join with the code {code}")
                if session.is_host:
                    self.show_board(Board(1, {}))
            case tw.Connected(peer):
                peer.send(Hello(self.name(session.id)))
                if session.is_host:
                    peer.send(self.board)
            case tw.Received(peer, Hello(name)):
                self.names[peer.id] = name
                show(f"{name} is here.")
            case tw.Received(peer, Pick() as pick):
                self.picks[peer.id] = pick
            case tw.Received(_, Board() as board):
                self.show_board(board)
            case tw.Disconnected(peer) if session.connected:
                show(f"{self.name(peer.id)} has left.")
            case tw.HostChanged(host_id):
                show(f"{self.name(host_id)} is now the host.")
                if session.is_host:  # the old host may have told only some of the last round
                    self.announce(Board(max(1, self.board.round), self.board.points))
                self.send_pick()
            case tw.SessionEnded(_, detail):
                show(detail)

    def choose(self, text: str) -> None:
        if text in set("123456789"):
            self.pick = Pick(self.board.round, int(text))
            self.send_pick()
        else:
            show("Type a number from 1 to 9, or q to quit.")

    def send_pick(self) -> None:
        """Only the host is told, so a new host must be told again."""
        if self.pick is not None:
            self.picks[self.session.id] = self.pick
            for peer in self.session.peers:
                if peer.id == self.session.host_id:
                    peer.send(self.pick)

    def judge(self) -> None:
        """End the round, if everybody has picked."""
        board = self.board
        players = [self.session.id, *(peer.id for peer in self.session.peers)]
        picks = {
            each: pick.number for each, pick in self.picks.items() if pick.round == board.round
        }
        if len(players) < 2 or any(player not in picks for player in players):
            return
        counts = Counter(picks[player] for player in players)
        alone = [(picks[player], player) for player in players if counts[picks[player]] == 1]
        points = {player: board.points.get(player, 0) for player in players}
        news = "Nobody picked a number alone."
        if alone:
            number, winner = min(alone)
            points[winner] += 1
            news = f"{self.name(winner)} wins with {number}."
        self.announce(Board(board.round + 1, points, news))

    def announce(self, board: Board) -> None:
        self.session.send(board)
        self.show_board(board)

    def show_board(self, board: Board) -> None:
        if board.round != self.board.round:
            score = ", ".join(f"{self.name(each)} {n}" for each, n in sorted(board.points.items()))
            if board.news:
                show(f"{board.news} Score: {score}")
            show(f"Round {board.round}. Pick the lowest number from 1 to 9 that nobody else picks.")
        self.board = board


def read_keyboard(lines: queue.SimpleQueue[str]) -> None:
    with open(0, errors="replace", closefd=False) as keyboard:
        for line in keyboard:
            lines.put(line.strip())
    lines.put("q")


def play(session: tw.Session, name: str) -> None:
    game = Game(session, name)
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: lines.put("q"))  # so that it too says goodbye
    threading.Thread(target=read_keyboard, args=[lines], daemon=True).start()
    while session.connected:
        for event in session.poll(timeout=0.05):
            game.handle(event)
        if session.is_host:
            game.judge()
        if not lines.empty():
            line = lines.get()
            if line == "q":
                return
            game.choose(line)


def main() -> None:
    parser = argparse.ArgumentParser(description="Odd One Out, a party game whose host can quit.")
    parser.add_argument("code", nargs="?", help="the code to join; without one, host a new game")
    parser.add_argument("--name", default="Guest")
    parser.add_argument("--rendezvous", metavar="INVITE", help="without one, play on the LAN")
    options = parser.parse_args()
    try:
        if options.code is None:
            session = tw.host_session(PARTY, rendezvous=options.rendezvous)
        else:
            session = tw.join_session(options.code, PARTY, rendezvous=options.rendezvous)
        with session:
            play(session, options.name[:20])
    except tw.Error as error:
        show(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
