"""Whether a network adapter is up, which ifaddr does not say."""

import socket
import struct
import sys

if sys.platform == "win32":
    import ctypes

    _MIB_IFROW = struct.Struct("512xI28xI312x")  # dwIndex and dwOperStatus
    _IF_OPER_STATUS_CONNECTED = 4  # the only higher one is IF_OPER_STATUS_OPERATIONAL

    def is_up(name: str, index: int | None) -> bool:
        """False only if the system says that it is disabled or unplugged."""
        row = ctypes.create_string_buffer(_MIB_IFROW.pack(index or 0, 0))
        failed = ctypes.windll.iphlpapi.GetIfEntry(row)
        return bool(failed or _MIB_IFROW.unpack_from(row)[1] >= _IF_OPER_STATUS_CONNECTED)

else:
    import fcntl

    _SIOCGIFFLAGS = 0x8913 if sys.platform == "linux" else 0xC0206911
    _IFREQ = struct.Struct("16sH22x")  # the name and the flags
    _IFF_UP_AND_RUNNING = 0x1 | 0x40

    def is_up(name: str, index: int | None) -> bool:
        """False only if the system says that it is disabled or unplugged."""
        try:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
                answer = fcntl.ioctl(sock, _SIOCGIFFLAGS, _IFREQ.pack(name.encode(), 0))
        except OSError:
            return True
        flags: int = _IFREQ.unpack(answer)[1]
        return flags & _IFF_UP_AND_RUNNING == _IFF_UP_AND_RUNNING
