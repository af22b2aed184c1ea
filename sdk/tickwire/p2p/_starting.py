"""Checks the arguments of `host_session` and `join_session`, and puts a member together."""

from typing import NamedTuple

from tickwire import _checks as checks
from tickwire._config import Config
from tickwire._engine import greetings, wiring
from tickwire._engine.core import Core
from tickwire._engine.event_factory import EventFactory
from tickwire._engine.logins import Authenticate, Logins, check_authenticate
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._errors import ConfigError, UnknownMessage
from tickwire._identity.invites import parse_bind
from tickwire._runtime.interfaces import Runtime
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Schema, layout
from tickwire.p2p.member._hosting import encode_user
from tickwire.p2p.member._joining import Application
from tickwire.p2p.member._member import Member
from tickwire.p2p.member._states import Creating
from tickwire.p2p.rendezvous._arguments import bind_to_reach, read_rendezvous
from tickwire.p2p.wire._codes import read_code
from tickwire.p2p.wire._messages import MAX_MEMBERS, MAX_USER_SIZE
from tickwire.p2p.wire._roster import Rules


class Options(NamedTuple):
    factory: EventFactory
    schema: Schema | None
    rendezvous: str | None
    authenticate: Authenticate | None
    relay_only: bool
    config: Config | None
    logins: type[Logins] = Logins


def host(
    runtime: Runtime,
    options: Options,
    max_members: int,
    address: wiring.HostPort | None,
    user: object,
    host_timeout: float | None,
    hold_seats: float,
) -> Member:
    size = checks.integer("max_members", max_members, 1, MAX_MEMBERS)
    timeout = None if host_timeout is None else checks.positive("host_timeout", host_timeout)
    rules = Rules(timeout, checks.at_least("hold_seats", hold_seats, 0))
    try:
        encoded = encode_user(user)
    except UnknownMessage as error:
        raise ConfigError(
            f"user must be a plain value of at most {MAX_USER_SIZE:,} bytes. {error}"
        ) from None
    bound = None if address is None else parse_bind(address)
    creating = Creating(size, rules, encoded, bound is not None and bound[1] != 0)
    return _start(runtime, options, creating, TicketHolder(), bound)


def join(
    runtime: Runtime, options: Options, code: str, login: object, ticket: str | None
) -> Member:
    code = read_code(code)
    hello = greetings.hello(layout(options.schema).fingerprint, login)
    return _start(runtime, options, Application(code, hello), TicketHolder(ticket))


def _start(
    runtime: Runtime,
    options: Options,
    request: Creating | Application,
    holder: TicketHolder,
    address: tuple[str, int] | None = None,
) -> Member:
    config = wiring.checked_config(options.config)
    codec = Codec(
        layout(options.schema), "client", config.max_message_size, config.check_sends is not False
    )
    relay_only = checks.flag("relay_only", options.relay_only)
    check_authenticate(options.authenticate, options.logins is not Logins)
    target = read_rendezvous(options.rendezvous, relay_only, config)
    if target is None:
        ip, port = address or ("", 0)
        socket = wiring.bind(runtime, ip or "0.0.0.0", port, False)
        runtime.allow_broadcast(socket)
    elif address is not None:
        socket = wiring.bind(runtime, *address, False)
    else:
        socket = bind_to_reach(runtime, target)
    core = Core(runtime, socket, codec, config, options.factory)
    with wiring.starting(core):
        member = Member(
            core, request, holder, target, relay_only, options.authenticate, options.logins
        )
        core.start(member)
        member.start()
        core.flush()
    return member
