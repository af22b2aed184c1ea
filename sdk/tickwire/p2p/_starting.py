"""Checks the arguments of `host_session` and `join_session`, and puts a member together."""

from typing import NamedTuple

from tickwire import _checks as checks
from tickwire._config import Config
from tickwire._engine import greetings, wiring
from tickwire._engine.core import Core
from tickwire._engine.event_factory import EventFactory
from tickwire._engine.logins import Authenticate, Logins, check_authenticate
from tickwire._errors import ConfigError
from tickwire._identity.invites import Target, parse_target
from tickwire._runtime.interfaces import Runtime
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Schema, layout
from tickwire.p2p.member._member import Member
from tickwire.p2p.wire._codes import read_code
from tickwire.p2p.wire._datagrams import RELAY_HEADER
from tickwire.p2p.wire._messages import MAX_MEMBERS, CreateSession, JoinRequest
from tickwire_transports import SMALLEST_PACKET_BUDGET
from tickwire_transports.net import is_loopback

_MIN_PACKET_BUDGET = SMALLEST_PACKET_BUDGET["rudp"] + RELAY_HEADER


class Options(NamedTuple):
    factory: EventFactory
    schema: Schema | None
    rendezvous: str | None
    authenticate: Authenticate | None
    relay_only: bool
    config: Config | None
    logins: type[Logins] = Logins


def host(runtime: Runtime, options: Options, max_members: int) -> Member:
    size = checks.integer("max_members", max_members, 1, MAX_MEMBERS)
    return _start(runtime, options, CreateSession(size))


def join(runtime: Runtime, options: Options, code: str, login: object) -> Member:
    code = read_code(code)
    hello = greetings.hello(layout(options.schema).fingerprint, login)
    return _start(runtime, options, JoinRequest(code, greetings.write(hello)))


def _rendezvous(options: Options, config: Config) -> Target | None:
    if options.rendezvous is None:
        if options.relay_only:
            raise ConfigError("relay_only needs a relay. Pass rendezvous=, or leave it out.")
        return None
    if config.packet_budget < _MIN_PACKET_BUDGET:
        raise ConfigError(
            f"A relayed session needs a packet_budget of {_MIN_PACKET_BUDGET} or more."
        )
    try:
        return parse_target(options.rendezvous, None, pin_advice="")
    except ConfigError as error:
        raise ConfigError(
            f"rendezvous must be the whole invite that `tickwire rendezvous` printed. {error}"
        ) from None


def _start(runtime: Runtime, options: Options, request: CreateSession | JoinRequest) -> Member:
    config = wiring.checked_config(options.config)
    codec = Codec(layout(options.schema), "client", config.max_message_size)
    relay_only = checks.flag("relay_only", options.relay_only)
    check_authenticate(options.authenticate, options.logins is not Logins)
    target = _rendezvous(options, config)
    if target is None:
        socket = wiring.bind(runtime, "0.0.0.0", 0, False)
        runtime.allow_broadcast(socket)
    elif is_loopback(target.host):  # nothing is opened to the network, and no firewall is woken
        socket = wiring.bind(runtime, "::1" if ":" in target.host else "127.0.0.1", 0, False)
    else:
        socket = wiring.bind(runtime, "", 0, False)
    core = Core(runtime, socket, codec, config, options.factory)
    with wiring.starting(core):
        member = Member(core, request, target, relay_only, options.authenticate, options.logins)
        core.start(member)
        member.start()
        core.flush()
    return member
