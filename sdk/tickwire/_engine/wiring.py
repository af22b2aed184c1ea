"""The parts that every kind of endpoint is put together from: its config, settings and socket."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from tickwire import _checks as checks
from tickwire._config import Config, RetryPolicy
from tickwire._errors import ListenError
from tickwire._identity.identity import Identity
from tickwire._runtime.interfaces import Drivable, Runtime
from tickwire._schema.schema import Channel, Layout
from tickwire_transports import NEVER, UNLIMITED, Backoff, ChannelSpec, Settings, preload
from tickwire_transports.net import DatagramSocket, literal

HostPort: TypeAlias = str | tuple[str, int]
IdentitySource: TypeAlias = Identity | str | os.PathLike[str] | None

_ADVICE = {
    errno.EADDRINUSE: "The port is in use. Stop the program that has it, or choose another.",
    errno.EADDRNOTAVAIL: "This machine does not have that address.",
    errno.EACCES: "This program may not use that port. Choose one above 1023.",
    errno.EMFILE: "This process has too many open files. Close some, or raise its limit.",
}


def settings_for(config: Config, schema: Layout, max_peers: int, retry: RetryPolicy) -> Settings:
    settings = Settings(
        channels=[channel_spec(channel) for channel in schema.channels],
        backoff=Backoff(
            float(retry.min_interval or 0),
            float(retry.max_interval),
            UNLIMITED if retry.max_count is None else min(retry.max_count, UNLIMITED),
            retry.backoff == "linear",
        ),
        silence_timeout=float(config.silence_timeout or NEVER),
        interrupt_after=float(config.interrupt_after or NEVER),
        connect_timeout=float(config.connect_timeout),
        redundancy=config.redundancy,
        packet_budget=config.packet_budget,
        burst=config.max_packets_per_flush,
        max_message_size=config.max_message_size,
        send_buffer=config.send_buffer,
        receive_buffer=config.receive_buffer,
        total_buffer=config.total_buffer,
        max_peers=max_peers,
    )
    if retry == RetryPolicy():
        settings.min_stall = settings.longest_outage
    return settings


def channel_spec(channel: Channel) -> ChannelSpec:
    assert channel.overflow is not None
    return ChannelSpec(
        channel.delivery.value,
        channel.capacity,
        channel.overflow.value,
        float(channel.resend_interval or 0),
        channel.packet_budget or UNLIMITED,
        channel.max_messages_per_packet or UNLIMITED,
        channel.priority,
        channel.max_age,
    )


def checked_config(config: Config | None) -> Config:
    return Config() if config is None else checks.instance("config", config, Config)


@contextmanager
def as_listen_error(problem: str = "Cannot open an endpoint.") -> Iterator[None]:
    try:
        yield
    except ListenError:
        raise
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, f"{error.strerror or error}.")
        raise ListenError(error.errno, f"{problem} {advice}") from None


@contextmanager
def starting(core: Drivable) -> Iterator[None]:
    """Holds a new core's lock while it is started. If that fails, it is closed."""
    with core.lock, as_listen_error():
        try:
            yield
        except BaseException:
            core.begin_close("", 0.0)
            core.finish_close()
            raise


def load_transports(names: Iterable[str]) -> None:
    """Call it before `bind`: importing needs a descriptor, and the socket may take the last."""
    with as_listen_error():
        for name in names:
            preload(name)


def bind(runtime: Runtime, host: str, port: int, serving: bool) -> DatagramSocket:
    with as_listen_error(f"Cannot listen on {host}:{port}."):
        return runtime.bind(host, port, serving)


def bind_for_dialling(runtime: Runtime, server_host: str) -> DatagramSocket:
    """A client of this machine's own server opens nothing to the network, and wakes no firewall."""
    loopback = (literal(server_host) or "").startswith("127.")
    return bind(runtime, "127.0.0.1" if loopback else "", 0, False)
