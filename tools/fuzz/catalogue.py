"""Every target, by name."""

from tools.fuzz import connections, seats, sessions, sync, values

TARGETS = connections.TARGETS | values.TARGETS | sessions.TARGETS | seats.TARGETS | sync.TARGETS
