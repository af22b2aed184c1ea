"""The player's own ship, which answers the controls at once instead of a round trip later.

Each command is obeyed here as soon as it is pressed, and kept. A snapshot gives the true ship after
some earlier command; replaying the later ones on top gives the new prediction. The two differ only
if the server knew something that the client did not, such as a hit.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import islice

from .protocol import MAX_COMMANDS, Command, Inputs, Ship, Wall
from .rules import steer

TELEPORT = 120  # pixels: a larger correction is a respawn, and is not smoothed


class Predictor:
    def __init__(self, ship: Ship, walls: Sequence[Wall]) -> None:
        self.ship = ship
        self.error = 0.0  # how far the last snapshot moved the prediction, in pixels
        self._walls = walls
        self._unconfirmed: deque[Command] = deque(maxlen=120)
        self._newest = 0
        self._offset = (0.0, 0.0)

    @property
    def position(self) -> tuple[float, float]:
        """Where to draw the ship: a correction is eased in over a few ticks."""
        return self.ship.x + self._offset[0], self.ship.y + self._offset[1]

    def press(self, command: Command) -> list[float]:
        """Run one tick, and return the angles of the bullets that it fired."""
        self._newest += 1
        self._unconfirmed.append(command)
        self._offset = (self._offset[0] * 0.85, self._offset[1] * 0.85)
        self.ship, shots = steer(self.ship, command, self._walls)
        return shots

    def inputs(self, seeing: float) -> Inputs:
        older = max(0, len(self._unconfirmed) - MAX_COMMANDS)
        commands = tuple(islice(self._unconfirmed, older, None))
        return Inputs(self._newest - len(commands) + 1, commands, seeing)

    def reconcile(self, ship: Ship, confirmed: int) -> None:
        """Start again from `ship`, the truth after command number `confirmed`."""
        while len(self._unconfirmed) > max(0, self._newest - confirmed):
            self._unconfirmed.popleft()
        for command in self._unconfirmed:
            ship, _ = steer(ship, command, self._walls)

        x, y = self.position
        self.error = math.hypot(ship.x - self.ship.x, ship.y - self.ship.y)
        self._offset = (x - ship.x, y - ship.y) if self.error < TELEPORT else (0.0, 0.0)
        self.ship = ship
