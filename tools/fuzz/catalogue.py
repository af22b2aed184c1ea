"""Every target, by name."""

from tools.fuzz import connections, seats, sessions, sync, tunnels, values, webtransport

TARGETS = connections.TARGETS | values.TARGETS | sessions.TARGETS | seats.TARGETS | sync.TARGETS
TARGETS |= tunnels.TARGETS | webtransport.TARGETS
