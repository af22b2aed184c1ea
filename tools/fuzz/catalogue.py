"""Every target, by name."""

from tools.fuzz import connections, seats, sessions, sync, values, webtransport

TARGETS = connections.TARGETS | values.TARGETS | sessions.TARGETS | seats.TARGETS | sync.TARGETS
TARGETS |= webtransport.TARGETS
