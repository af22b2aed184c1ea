from typing import final

@final
class PackedQueue:
    def append(self, data: bytes, tag: int, /) -> None: ...
    def take(
        self, prefix: bytes, first: int, room: int, most: int, /
    ) -> tuple[bytes, int, int]: ...
