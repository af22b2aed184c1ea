"""Encrypted game networking: reliable UDP and QUIC behind one API."""

from tickwire._api.blocking import Client, Server, connect, listen
from tickwire._api.call import Call
from tickwire._api.discovery import Discovery, discover
from tickwire._api.events import (
    Connected,
    ConnectFailed,
    Delivered,
    Disconnected,
    Event,
    HostChanged,
    Interrupted,
    Received,
    Requested,
    RequestFinished,
    Resumed,
    RouteChanged,
    SeatFreed,
    SessionEnded,
    SessionStarted,
    Unconfirmed,
)
from tickwire._api.group import Group
from tickwire._api.peer import Peer
from tickwire._api.session import Session, host_session, join_session
from tickwire._api.stats import EndpointStats, PeerStats, Simulator
from tickwire._config import Config, RetryPolicy
from tickwire._engine.logins import Attempt
from tickwire._engine.web import Web
from tickwire._errors import (
    ConfigError,
    ConnectError,
    Error,
    InvalidMessage,
    ListenError,
    MessageTooLarge,
    NotConnected,
    QueueFull,
    Reject,
    RequestError,
    SendError,
    UnknownMessage,
    UsageError,
    WrongChannel,
)
from tickwire._identity.identity import Identity, Trust
from tickwire._link import Link
from tickwire._schema.converter import Converter
from tickwire._schema.pipeline import Compress, Stage
from tickwire._schema.schema import Channel, Delivery, MessageType, Overflow, Schema
from tickwire._version import VERSION as _VERSION
from tickwire.p2p.lan._listing import Listing
from tickwire_transports import Reason

__version__ = _VERSION

__all__ = [
    "Attempt",
    "Call",
    "Channel",
    "Client",
    "Compress",
    "Config",
    "ConfigError",
    "ConnectError",
    "ConnectFailed",
    "Connected",
    "Converter",
    "Delivered",
    "Delivery",
    "Disconnected",
    "Discovery",
    "EndpointStats",
    "Error",
    "Event",
    "Group",
    "HostChanged",
    "Identity",
    "Interrupted",
    "InvalidMessage",
    "Link",
    "ListenError",
    "Listing",
    "MessageTooLarge",
    "MessageType",
    "NotConnected",
    "Overflow",
    "Peer",
    "PeerStats",
    "QueueFull",
    "Reason",
    "Received",
    "Reject",
    "RequestError",
    "RequestFinished",
    "Requested",
    "Resumed",
    "RetryPolicy",
    "RouteChanged",
    "Schema",
    "SeatFreed",
    "SendError",
    "Server",
    "Session",
    "SessionEnded",
    "SessionStarted",
    "Simulator",
    "Stage",
    "Trust",
    "Unconfirmed",
    "UnknownMessage",
    "UsageError",
    "Web",
    "WrongChannel",
    "connect",
    "discover",
    "host_session",
    "join_session",
    "listen",
]
