"""Keeps a player's ticket in a file, so that it outlives a crash.

A running game holds a lock on its file, and the system lets go of that lock when the process ends.
So a file that can be locked belongs to no running game, and only such a seat is offered.
"""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from .protocol import HOLD_SEAT, SILENCE

if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


class Seat(msgspec.Struct, frozen=True):
    """All that it takes to get back in."""

    name: str
    target: str  # a code or an invite
    rendezvous: str | None
    ticket: str
    version: Literal[1] = 1


class SeatFile:
    """One seat's file, locked until `release` or `delete`. Raises `OSError` if it is in use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("r+b", buffering=0)
        try:
            _lock(self._file)
        except OSError:
            self._file.close()
            raise

    @classmethod
    def create(cls, folder: Path) -> "SeatFile":
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, path = tempfile.mkstemp(".seat", dir=folder)  # only this user can read it
        os.close(descriptor)
        return cls(Path(path))

    def read(self) -> Seat | None:
        """None if the file is damaged, or has a later format."""
        self._file.seek(0)
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return msgspec.json.decode(self._file.read(), type=Seat)
        return None

    def write(self, seat: Seat) -> None:
        self._file.seek(0)
        self._file.write(msgspec.json.encode(seat))
        self._file.truncate()

    def release(self) -> None:
        self._file.close()

    def delete(self) -> None:
        self.release()  # Windows deletes no file that is open
        with suppress(OSError):
            self.path.unlink()


def abandoned(folder: Path | None) -> dict[Path, Seat]:
    """The seats that a crash or a lost connection has left behind, the newest first.

    A game writes its file again and again while it plays. So the file's age says whether the
    server can still be holding the seat, and a file that is too old is deleted.
    """
    try:
        paths = list(folder.glob("*.seat")) if folder else []
    except OSError:
        return {}
    found = []
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            expired = time.time() - status.st_mtime > SILENCE + HOLD_SEAT
            if not (status.st_size or expired):  # a game has just made it, and is about to lock it
                continue
            file = SeatFile(path)
            try:
                if expired:
                    file.delete()
                elif seat := file.read():
                    found.append((status.st_mtime, path, seat))
            finally:
                file.release()
    return {path: seat for _, path, seat in sorted(found, reverse=True)}
