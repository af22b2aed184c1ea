"""Every target, by name."""

from tools.fuzz import connections, values

TARGETS = connections.TARGETS | values.TARGETS
