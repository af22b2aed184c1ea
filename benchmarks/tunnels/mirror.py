"""The bad path, in place of `relay`: for IP packets, so that the kernel's own TCP meets real loss.

It reads a TUN device, swaps each packet's source and destination addresses, and writes it back. So
what is sent to `far_address(port)` arrives at this machine from there, and the answer takes the
same way back. Checksums are sums, which the swap does not change.

It changes the network's settings, so it must run in a namespace of its own.
"""

import fcntl
import math
import os
import select
import signal
import struct
import subprocess
import sys
import time
from collections import deque
from socket import IPPROTO_TCP, IPPROTO_UDP

from ..control import Control, Report, Timing
from ..relay import Direction, Path
from ..worker import LIFETIME_MARGIN

_TUNSETIFF, _IFF_TUN, _IFF_NO_PI = 0x400454CA, 0x1, 0x1000


def far_address(port: int) -> str:
    """Each server has a device and a subnet of its own, which are named for its port."""
    return f"{_subnet(port)}.2"


def _subnet(port: int) -> str:
    return f"10.{port >> 8}.{port & 255}"


class Mirror:
    """Decides each packet's fate, with time as an argument."""

    def __init__(self, path: Path, seed: int, port: int, passes_udp: bool) -> None:
        self.up, self.down = Direction(path, f"{seed} up"), Direction(path, f"{seed} down")
        self._port = port
        self._protocols = (IPPROTO_TCP, IPPROTO_UDP) if passes_udp else (IPPROTO_TCP,)

    def reflect(self, packet: bytes, now: float) -> tuple[float, bytes] | None:
        """When it comes back, and as what. Only IPv4 to or from the server's port does."""
        version, header_size = packet[0] >> 4, 4 * (packet[0] & 15)
        if version != 4 or packet[9] not in self._protocols:
            return None
        source, destination = struct.unpack_from("!HH", packet, header_size)
        if self._port not in (source, destination):
            return None
        arrival = (self.down if source == self._port else self.up).arrival(now, len(packet))
        if arrival is None:
            return None
        return arrival, packet[:12] + packet[16:20] + packet[12:16] + packet[20:]


def _open_device(port: int) -> int:
    name = f"mirror{port}"
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TUN | _IFF_NO_PI))
    subprocess.run(["ip", "address", "add", f"{_subnet(port)}.1/24", "dev", name], check=True)
    subprocess.run(["ip", "link", "set", name, "up"], check=True)
    return device


def run(control: Control, job: Report) -> None:
    """Reflect until told to stop, and report the bytes offered while measuring."""
    (port,) = job["ports"]
    mirror = Mirror(Path(**job["path"]), job["seed"], port, job.get("passes_udp", True))
    device = _open_device(port)
    in_flight: deque[tuple[float, bytes]] = deque()  # in order, as the latency is all the delay
    timing, wire_bytes = Timing(math.inf, math.inf, math.inf), 0
    control.send({"ports": [port]})
    while True:
        while in_flight and in_flight[0][0] <= time.monotonic():
            os.write(device, in_flight.popleft()[1])
        timeout = max(in_flight[0][0] - time.monotonic(), 0.0) if in_flight else 1.0
        ready = select.select([control, device], [], [], timeout)[0]
        if control in ready:
            order = control.receive()
            if "start" not in order:
                control.send({"wire_bytes": [wire_bytes]})
                return
            timing = Timing(**order)
            mirror.up.start_losing(timing.start)
            mirror.down.start_losing(timing.start)
        if device in ready:
            packet, now = os.read(device, 65536), time.monotonic()
            wire_bytes += len(packet) * timing.measures(now)
            if reflected := mirror.reflect(packet, now):
                in_flight.append(reflected)


def main() -> None:
    control = Control(int(sys.argv[1]))
    job = control.receive()
    signal.alarm(int(job["seconds"]) + LIFETIME_MARGIN)
    run(control, job)


if __name__ == "__main__":
    main()
