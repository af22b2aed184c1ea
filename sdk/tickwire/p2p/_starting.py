"""Checks the arguments of `host_session` and `join_session`, and puts a member together."""

from typing import NamedTuple

from tickwire import _checks as checks
from tickwire._config import Config
from tickwire._engine import greetings, wiring
from tickwire._engine.core import Core
from tickwire._engine.event_factory import EventFactory
from tickwire._engine.logins import Authenticate, Logins, check_authenticate
from tickwire._runtime.interfaces import Runtime
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Schema, layout
from tickwire.p2p.member._member import Member
from tickwire.p2p.rendezvous._arguments import bind_to_reach, read_rendezvous
from tickwire.p2p.wire._codes import read_code
from tickwire.p2p.wire._messages import MAX_MEMBERS, CreateSession, JoinRequest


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


def _start(runtime: Runtime, options: Options, request: CreateSession | JoinRequest) -> Member:
    config = wiring.checked_config(options.config)
    codec = Codec(
        layout(options.schema), "client", config.max_message_size, config.check_sends is not False
    )
    relay_only = checks.flag("relay_only", options.relay_only)
    check_authenticate(options.authenticate, options.logins is not Logins)
    target = read_rendezvous(options.rendezvous, relay_only, config)
    if target is None:
        socket = wiring.bind(runtime, "0.0.0.0", 0, False)
        runtime.allow_broadcast(socket)
    else:
        socket = bind_to_reach(runtime, target)
    core = Core(runtime, socket, codec, config, options.factory)
    with wiring.starting(core):
        member = Member(core, request, target, relay_only, options.authenticate, options.logins)
        core.start(member)
        member.start()
        core.flush()
    return member
