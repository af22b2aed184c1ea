import struct
import sys
from socket import IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP, inet_aton

import pytest

if sys.platform != "linux":
    pytest.skip("the benchmarks run on Linux", allow_module_level=True)

from benchmarks.__main__ import PAGE
from benchmarks.relay import Path
from benchmarks.report import replace_block
from benchmarks.tunnels import report
from benchmarks.tunnels.mirror import Mirror

PORT = 7777
NEAR, FAR = inet_aton("10.0.0.1"), inet_aton("10.0.0.2")


def packet(protocol, ports=(50000, PORT), addresses=NEAR + FAR):
    return b"\x45" + bytes(8) + bytes([protocol, 0, 0]) + addresses + struct.pack("!HH", *ports)


def test_the_mirror_turns_round_the_servers_packets_and_no_others():
    mirror = Mirror(Path(latency=0.025), 0, PORT, passes_udp=False)
    for ports in (50000, PORT), (PORT, 50000):
        turned = packet(IPPROTO_TCP, ports, FAR + NEAR)
        assert mirror.reflect(packet(IPPROTO_TCP, ports), 1.0) == (1.025, turned)
    for other in packet(IPPROTO_UDP), packet(IPPROTO_ICMP), packet(IPPROTO_TCP, (50000, 80)):
        assert mirror.reflect(other, 1.0) is None


@pytest.mark.parametrize("protocol", [IPPROTO_TCP, IPPROTO_UDP])
def test_the_mirror_loses_its_share_of_packets(protocol):
    mirror = Mirror(Path(loss=0.05), 0, PORT, passes_udp=True)
    mirror.up.start_losing(0.0)
    assert 150 < sum(mirror.reflect(packet(protocol), 1.0) is None for _ in range(4000)) < 250


def test_the_report_judges_each_row_and_has_its_place_in_the_docs():
    rows = [
        report.Row("a", "x", 80, 80),
        report.Row("b", "x", 81, 80),
        report.Row("c", "x", 1, 80, "not held: 20 Hz"),
        report.Row("d", "x", 1),
    ]
    block = report.markdown(rows, ["a machine"])
    verdicts = [line.split("|")[-2].strip() for line in block.splitlines()[2:6]]
    assert verdicts == ["met", "missed", "missed: not held: 20 Hz", "-"]
    assert block in replace_block(PAGE.read_text(encoding="utf-8"), block, report.MARKER)
