"""One end's requests and replies. The right reply to a request is its bytes reversed."""

import random
from collections import deque
from contextlib import suppress

from tools.soak.promises import Broken

import tickwire as tw

_TIMEOUT = 3600.0  # longer than any connection lasts
_MAX_OPEN = 8


class Calls:
    def __init__(self) -> None:
        self.answered = 0
        self.open: dict[tw.Call, bytes] = {}  # until its RequestFinished
        self._to_answer: deque[tw.Requested] = deque()

    def ask(self, peer: tw.Peer, rng: random.Random) -> None:
        """Make a request, and wait for an earlier one, which reads ahead of the next poll."""
        if len(self.open) < _MAX_OPEN:
            question = rng.randbytes(int(20_000 ** rng.random() ** 4))
            with suppress(tw.QueueFull):
                self.open[peer.request(question, _TIMEOUT)] = question
        if self.open:
            call = rng.choice(list(self.open))
            with suppress(tw.RequestError):  # `finished` judges a failure
                self._check(call.wait(0), self.open[call])

    def requested(self, event: tw.Requested) -> None:
        self._to_answer.append(event)

    def answer(self) -> None:
        with suppress(tw.QueueFull, tw.NotConnected):
            while self._to_answer:
                event = self._to_answer[0]
                event.call.reply(event.message[::-1])
                self._to_answer.popleft()

    def finished(self, call: tw.Call, may_fail: bool) -> None:
        if call not in self.open:
            raise Broken(f"{call} finished twice, or was never made")
        question = self.open.pop(call)
        try:
            self._check(call.result(), question)
            self.answered += 1
        except tw.RequestError as error:
            if not may_fail:
                raise Broken(f"{call} failed on a live connection: {error}") from None

    def check_all_finished(self) -> None:
        if self.open:
            raise Broken(f"{len(self.open)} requests had not finished by Disconnected")

    def _check(self, reply: bytes, question: bytes) -> None:
        if reply != question[::-1]:
            raise Broken("a request got another's reply")
