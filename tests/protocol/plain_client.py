"""An RUDP client that follows docs/protocol.md, and shares no code with tickwire.

It is as simple as the page allows: one frame to a packet, a fixed resend timer, no congestion
control, and only the built-in channels. That is enough on loopback, and no model for a real one.
"""

import base64
import hashlib
import hmac
import io
import os
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import msgpack
from noise.connection import Keypair, NoiseConnection

INIT, RESPONSE, FINISH, COOKIE, RESET, FINAL, DATA = 4, 5, 6, 7, 9, 11, 12
MESSAGES, FRAGMENT, CREDIT, WANT, RECEIPTS = 1, 2, 3, 4, 5
PING, CLOCK, PATH_CHALLENGE, PATH_RESPONSE, GOODBYE = 7, 8, 9, 10, 11
GREETING = 255
FIRST_NUMBER = 2**24 - 256
WINDOW = 4096
STEP = 1000
RESEND_AFTER = 0.05
MOST_IN_FLIGHT = 32


def varint(value):
    for prefix, size in enumerate((1, 2, 4, 8)):
        if value < 1 << (8 * size - 2):
            return (prefix << (8 * size - 2) | value).to_bytes(size, "big")
    raise ValueError(value)


class Reader(io.BytesIO):
    def u8(self):
        return self.read(1)[0]

    def varint(self):
        first = self.u8()
        return int.from_bytes(bytes([first & 63]) + self.read((1 << (first >> 6)) - 1), "big")


def derive(secret, label):
    return hmac.digest(secret, b"tickwire " + label, "sha256")


def cipher(secret, number):
    for _ in range(3, number >> 22):
        secret = derive(secret, b"next")
    return AESGCM(derive(secret, b"key"))


def protect(secret, kind, receiver_id, number, body):
    header = bytes([kind]) + receiver_id + (number % 2**24).to_bytes(3, "big")
    return header + cipher(secret, number).encrypt(number.to_bytes(12, "big"), body, header)


def base32(data):
    return base64.b32encode(data).decode().rstrip("=").lower()


def fingerprint(public_key):
    return base32(hashlib.sha256(bytes.fromhex("302a300506032b6570032100") + public_key).digest())


def schema_fingerprint(name="", version=0, parts=None):
    outline = msgpack.encode([1, name, version, parts or {}, {}], order="sorted")
    return base32(hashlib.sha256(outline).digest()[:20])


def start_noise(prologue, initiator, static):
    noise = NoiseConnection.from_name(b"Noise_XX_25519_AESGCM_SHA256")
    (noise.set_as_initiator if initiator else noise.set_as_responder)()
    noise.set_prologue(prologue)
    noise.set_keypair_from_private_bytes(Keypair.STATIC, static)
    noise.start_handshake()
    return noise


def secrets(noise):
    """What this side sends under, and what it receives under."""
    return noise.noise_protocol.cipher_state_encrypt.k, noise.noise_protocol.cipher_state_decrypt.k


class Untrusted(Exception):
    pass


class Message(NamedTuple):
    lane: int
    data: bytes
    tag: int = 0
    key: int | None = None
    receipt: int | None = None

    def header(self):
        flags = self.tag * 4 + (self.key is not None) + 2 * (self.receipt is not None)
        numbers = (len(self.data), flags, self.key, self.receipt)
        return b"".join(varint(number) for number in numbers if number is not None)


def read_header(reader):
    size, flags = reader.varint(), reader.varint()
    key = reader.varint() if flags & 1 else None
    return size, (flags >> 2, key, reader.varint() if flags & 2 else None)


def is_reliable(lane):
    return lane not in (3, 4)


class PlainClient:
    """Give it each datagram with `receive`, and send what `transmit` returns."""

    def __init__(self, pin, login=None, schema=None):
        self.id = None  # from the Welcome
        self.inbox = []
        self.receipts = {}
        self.goodbye = None  # the server's: reason, code, text
        self.was_reset = False
        self.cookies = self.challenges = 0
        self.number = self.highest = FIRST_NUMBER
        self._pin = pin
        self._hello = [schema or schema_fingerprint(), msgpack.encode(login), True]
        self._client_id = os.urandom(6)
        self._noise = start_noise(b"tickwire" + self._client_id + b"\1", True, os.urandom(32))
        self._first = bytes(self._noise.write_message())
        self._ask(b"")
        self._secrets = self._reset_token = None
        self._seen, self._unreported = set(), []
        self._unsent, self._in_flight = [], {}
        self._queues, self._credit = defaultdict(list), {}
        self._spent, self._wanted, self._next_out = Counter(), Counter(), Counter()
        self._taken, self._parts = defaultdict(set), defaultdict(dict)
        self._early, self._next_in, self._newest = {}, 0, {}

    def _ask(self, cookie):
        init = bytes([INIT, *self._client_id, 1, 1, len(cookie)]) + cookie + self._first
        self._handshake, self._handshake_due = init.ljust(256, b"\0"), 0

    def send(self, message):
        self._queues[message.lane].append(message)

    def close(self, text):
        frame = bytes([GOODBYE, 0]) + bytes(8) + varint(len(text.encode())) + text.encode()
        self._unsent.append((frame, True))

    def transmit(self):
        now = time.monotonic()
        packets = []
        if self._handshake and now >= self._handshake_due:
            packets.append(self._handshake)
            self._handshake_due = now + RESEND_AFTER
        if self._secrets is None or self.goodbye:
            return packets
        for number, (frame, sent_at) in list(self._in_flight.items()):
            if now - sent_at > RESEND_AFTER:
                del self._in_flight[number]
                self._unsent.append((frame, True))
        for lane, queue in self._queues.items():
            while queue and self._has_credit(lane, len(queue[0].data) + 64):
                self._start(queue.pop(0))
        while self._unsent and len(self._in_flight) < MOST_IN_FLIGHT:
            frame, reliable = self._unsent.pop(0)
            if reliable:
                self._in_flight[self.number] = frame, now
            packets.append(self._seal(DATA + 2, frame))
        while self._unreported:
            numbers, self._unreported = self._unreported[:100], self._unreported[100:]
            packets.append(self._seal(DATA + 1, ack_block(numbers)))
        return packets

    def _seal(self, kind, body):
        self.number += 1
        return protect(self._secrets[0], kind, self._server_id, self.number - 1, body)

    def _has_credit(self, lane, cost):
        if lane == GREETING or not is_reliable(lane):
            return True
        total = self._spent[lane] + cost
        if total <= self._credit.setdefault(lane, self._window):
            self._spent[lane] = total
            return True
        if total > self._wanted[lane]:
            self._wanted[lane] = total
            self._unsent.append((bytes([WANT, lane]) + varint(total), True))
        return False

    def _start(self, message):
        lane, data = message.lane, message.data
        number = varint(self._next_out[lane])
        self._next_out[lane] += 1
        if len(data) <= STEP:
            frames = [bytes([MESSAGES, lane]) + number + varint(1) + message.header() + data]
        else:
            prefix = bytes([FRAGMENT, lane]) + number + message.header() + varint(STEP)
            offsets = range(0, len(data), STEP)
            frames = [prefix + varint(at // STEP) + data[at : at + STEP] for at in offsets]
        self._unsent += [(frame, is_reliable(lane)) for frame in frames]

    def receive(self, packet):
        kind = packet[0]
        if kind == RESET:
            self.was_reset |= hmac.compare_digest(packet[1:], self._reset_token or b"")
        elif packet[1:7] != self._client_id:
            return
        elif self._secrets is not None:
            if FINAL <= kind <= DATA + 3:
                self._open(packet)
        elif kind == COOKIE:
            self.cookies += 1
            self._ask(packet[7:23])
        elif kind == RESPONSE and packet[7] == 1:
            self._finish(packet[8:])

    def _finish(self, second):
        state = self._noise.noise_protocol.handshake_state
        payload = bytes(self._noise.read_message(second))
        self._server_id, identity, signature = payload[:6], payload[6:38], payload[38:102]
        signed = b"tickwire noise static key\0" + state.rs.public_bytes
        Ed25519PublicKey.from_public_bytes(identity).verify(signature, signed)
        if fingerprint(identity) != self._pin:
            raise Untrusted
        third = bytes(self._noise.write_message(b"\0"))
        self._handshake, self._handshake_due = bytes([FINISH]) + self._server_id + third, 0
        self._secrets = secrets(self._noise)
        numbers = b"".join(varint(number) for number in (1 << 20, WINDOW, 1 << 16, 1, 0))
        self.send(Message(GREETING, numbers + msgpack.encode(self._hello)))

    def _open(self, packet):
        lowest = self.highest - 2**23
        number = lowest + (int.from_bytes(packet[7:10], "big") - lowest) % 2**24
        try:
            key = cipher(self._secrets[1], number)
            reader = Reader(key.decrypt(number.to_bytes(12, "big"), packet[10:], packet[:10]))
        except InvalidTag:
            return
        if number in self._seen:
            return
        self._seen.add(number)
        self.highest = max(self.highest, number)
        self._handshake = None
        if packet[0] & 1:
            for acknowledged in read_acks(reader):
                self._in_flight.pop(acknowledged, None)
        needs_ack = False
        while not self.goodbye and (kind := reader.read(1)):
            needs_ack |= kind[0] <= PING
            self._handle_frame(kind[0], reader)
        if needs_ack:
            self._unreported.append(number)

    def _handle_frame(self, kind, reader):
        if kind == MESSAGES:
            lane, first = reader.u8(), reader.varint()
            for number in range(first, first + reader.varint()):
                size, rest = read_header(reader)
                self._take(number, Message(lane, reader.read(size), *rest))
        elif kind == FRAGMENT:
            lane, number = reader.u8(), reader.varint()
            size, rest = read_header(reader)
            step, index = reader.varint(), reader.varint()
            parts = self._parts[lane, number]
            parts[index] = reader.read(min(step, size - index * step))
            if len(parts) * step >= size:
                data = b"".join(part for _, part in sorted(parts.items()))
                self._take(number, Message(lane, data, *rest))
        elif kind == CREDIT:
            lane = reader.u8()
            self._credit[lane] = max(self._credit[lane], reader.varint())
        elif kind == WANT:
            self._unsent.append((bytes([CREDIT, reader.u8()]) + varint(reader.varint()), True))
        elif kind == RECEIPTS:
            for _ in range(reader.u8()):
                number, delivered = divmod(reader.varint(), 2)
                self.receipts.setdefault(number, bool(delivered))
        elif kind == CLOCK:
            reader.varint()
        elif kind == PATH_CHALLENGE:
            self.challenges += 1
            self._unsent.insert(0, (bytes([PATH_RESPONSE]) + reader.read(8), False))
        elif kind == GOODBYE:
            reason, code = reader.u8(), int.from_bytes(reader.read(8), "big", signed=True)
            self.goodbye = reason, code, reader.read(reader.varint()).decode()
        elif kind != PING:
            raise ValueError(f"a frame of kind {kind}")

    def _take(self, number, message):
        lane = message.lane
        if number in self._taken[lane]:
            return
        self._taken[lane].add(number)
        if lane == GREETING:
            self._handle_greeting(Reader(message.data))
        elif lane == 0:
            self._early[number] = message
            while self._next_in in self._early:
                self._settle(self._early.pop(self._next_in), True)
                self._next_in += 1
        elif lane in (2, 4) and number < self._newest.get((lane, message.key), 0):
            self._settle(message, False)
        else:
            self._newest[lane, message.key] = number
            self._settle(message, True)

    def _settle(self, message, delivered):
        if delivered:
            self.inbox.append(message)
        if message.receipt:
            outcome = varint(message.receipt * 2 + delivered)
            self._unsent.append((bytes([RECEIPTS, 1]) + outcome, True))

    def _handle_greeting(self, reader):
        _, self._window, _ = reader.varint(), reader.varint(), reader.varint()
        terms = Reader(reader.read(reader.varint()))
        terms.varint()
        self._reset_token = terms.read(16)
        self.id, self.outline, *_ = msgpack.decode(reader.read())


def ack_block(numbers):
    """One range for each number, which is wasteful and allowed."""
    numbers = sorted(numbers, reverse=True)
    block = bytes([len(numbers)]) + varint(0) + varint(numbers[0]) + varint(0)
    for index in range(1, len(numbers)):
        block += varint(numbers[index - 1] - numbers[index]) + varint(0)
    return block


def read_acks(reader):
    numbers = []
    lowest = None
    count = reader.u8()
    if count:
        reader.varint()  # the delay
    for _ in range(count):
        highest = reader.varint() if lowest is None else lowest - reader.varint()
        lowest = highest - reader.varint()
        numbers += range(lowest, highest + 1)
    return numbers
