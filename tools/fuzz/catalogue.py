"""Every target, by name."""

from tools.fuzz import connections, seats, sessions, values

TARGETS = connections.TARGETS | values.TARGETS | sessions.TARGETS | seats.TARGETS
