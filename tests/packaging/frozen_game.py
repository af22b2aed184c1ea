"""A game for PyInstaller to freeze. It reports what it could do, as JSON."""

import json
import sys

import tickwire as tw
from tickwire_transports.net import udp

heard = {}
with tw.listen("127.0.0.1:0", web=True) as server:
    for transport, via in [("rudp", "udp"), ("quic", "udp"), ("rudp", "websocket")]:
        with tw.connect(server.invite(), transport=transport, via=via) as client:
            client.send_reliable({"over": transport})
            while f"{transport} {via}" not in heard and server.time() < 20:
                for event in server.poll(timeout=0.05):
                    if isinstance(event, tw.Received):
                        heard[f"{event.peer.transport} {event.peer.via}"] = event.message

report = {
    "frozen": getattr(sys, "frozen", False),
    "heard": heard,
    "compiled": any(
        name.startswith("tickwire.") and module.__file__.endswith((".so", ".pyd"))
        for name, module in sys.modules.items()
    ),
    "batching": not udp.why_portable(),
}
print(json.dumps(report))
