"""Encrypted game networking: reliable UDP and QUIC behind one API."""

from tickwire._config import Config, RetryPolicy
from tickwire._errors import ConfigError, UnknownMessage
from tickwire._identity import Identity, Trust
from tickwire._link import Link
from tickwire._pipeline import Compress, Stage
from tickwire._schema import Channel, Delivery, MessageType, Overflow, Schema

__all__ = [
    "Channel",
    "Compress",
    "Config",
    "ConfigError",
    "Delivery",
    "Identity",
    "Link",
    "MessageType",
    "Overflow",
    "RetryPolicy",
    "Schema",
    "Stage",
    "Trust",
    "UnknownMessage",
]
