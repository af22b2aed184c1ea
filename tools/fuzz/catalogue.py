"""Every target, by name."""

from tools.fuzz import connections, sessions, values

TARGETS = connections.TARGETS | values.TARGETS | sessions.TARGETS
