"""A network in virtual time, for testing a game with no socket, thread or sleep."""

from tickwire.testing._network import Host, Network

__all__ = ["Host", "Network"]
