"""The description of a bad network path."""

import math
from dataclasses import dataclass

from tickwire import _checks as checks


def _token_bucket(what: str, value: object) -> tuple[float, float]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise checks.refusal(what, "a pair, (bytes a second, bucket bytes)", value)
    return checks.positive(f"{what}[0]", value[0]), checks.positive(f"{what}[1]", value[1])


@dataclass(frozen=True)
class Link:
    """One direction of a simulated path, for `Config.simulate` and `tickwire.testing.Network`.

    The default is a perfect path. A link is immutable: `dataclasses.replace` makes a variant.

    Attributes:
        latency: Seconds that a datagram takes, one way.
        jitter: Each delay is moved by up to this many seconds, earlier or later, uniformly.
            Datagrams keep their order; `reorder` breaks it.
        loss: The share of datagrams that is lost, from 0 to 1.
        burst: The mean length of a run of losses. At 1, losses are independent.
        duplicate: The probability that a datagram arrives twice.
        reorder: The probability that a datagram is delayed, so that later ones overtake it.
        bandwidth: Bytes a second, or None for no limit.
        max_packets: The most datagrams queued on the link; more are dropped. None is no limit.
        mtu: Larger datagrams are dropped. None is no limit.
        seed: Makes the random choices repeatable.
        police: `(bytes a second, bucket bytes)`: a rate limit that drops the excess instead of
            queueing it, as some providers have. It is a token bucket, which starts full.

    Raises:
        ConfigError: A value has the wrong type or is out of range.
    """

    latency: float = 0.0
    jitter: float = 0.0
    loss: float = 0.0
    burst: float = 1.0
    duplicate: float = 0.0
    reorder: float = 0.0
    bandwidth: float | None = None
    max_packets: int | None = None
    mtu: int | None = None
    seed: int | None = None
    police: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        fields = checks.Fields(self, "Link.")
        fields.check("latency", checks.at_least, 0)
        fields.check("jitter", checks.at_least, 0)
        fields.check("loss", checks.probability)
        fields.check("burst", checks.at_least, 1)
        fields.check("duplicate", checks.probability)
        fields.check("reorder", checks.probability)
        fields.optional("bandwidth", checks.positive)
        fields.optional("max_packets", checks.integer, 1)
        fields.optional("mtu", checks.integer, 1)
        fields.optional("seed", checks.integer, -math.inf, math.inf)
        fields.optional("police", _token_bucket)
