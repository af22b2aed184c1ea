"""State sync: a server's `World` of plain objects, and each player's `Replica` of it."""

from tickwire._api.events import Despawned, Spawned, Synced
from tickwire.sync._marks import OwnerOnly, Smooth
from tickwire.sync._replica import Replica
from tickwire.sync._world import World

__all__ = ["Despawned", "OwnerOnly", "Replica", "Smooth", "Spawned", "Synced", "World"]
