"""What the harness and its worker processes say to each other, apart from the traffic measured."""

import json
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

Report = dict[str, Any]


class Failure(Exception):
    """A library lost or damaged a message, crashed, or hung."""


@dataclass(frozen=True)
class Timing:
    """Moments on the monotonic clock, which all processes on a machine share."""

    start: float
    warm: float
    end: float

    def measures(self, moment: float) -> bool:
        return self.warm <= moment < self.end


class Control:
    """JSON messages over an inherited socket, which leaves standard output to profilers."""

    def __init__(self, descriptor: int) -> None:
        self._connection = Connection(descriptor)

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, message: Report) -> None:
        self._connection.send_bytes(json.dumps(message).encode())

    def ready(self) -> bool:
        return self._connection.poll()

    def receive(self) -> Report:
        message: Report = json.loads(self._connection.recv_bytes())
        return message

    def close(self) -> None:
        self._connection.close()
