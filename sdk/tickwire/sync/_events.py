"""What `poll` also returns on an endpoint that has a `Replica`."""

from typing import Any, final

from msgspec import Struct


@final
class Spawned(Struct, frozen=True):
    """An entity has come into view. The replica keeps `entity` up to date from now on."""

    id: int
    entity: Any


@final
class Despawned(Struct, frozen=True):
    """An entity is gone, or hidden. `entity` is as it was last seen."""

    id: int
    entity: Any


@final
class Synced(Struct, frozen=True):
    """A first view has been applied whole: that of the commit numbered `tick`."""

    tick: int
