"""The server of tunnels.test.ts. Its argument is JSON: `rendezvous`, or the keywords of `tw.Web`.

It prints its code or invite, and then why each player left. Each line that it reads is a number of
weeks by which its date is to be wrong, and is answered with "ok".
It ends with its input.
"""

import json
import sys
import threading
import time

import tickwire as tw

WEEK = 7 * 86400


def obey():
    true_time = time.time
    for line in sys.stdin:
        time.time = lambda weeks=int(line): true_time() + weeks * WEEK
        print("ok", flush=True)


options = json.loads(sys.argv[1])
if "rendezvous" not in options:
    options = {"web": tw.Web(**options)}
with tw.listen("127.0.0.1:0", **options) as server:
    print(server.code or server.invite(), flush=True)
    reader = threading.Thread(target=obey)
    reader.start()
    while reader.is_alive():
        for event in server.poll(0.05):
            match event:
                case tw.Received(peer=peer, message="status"):
                    peer.send_reliable({"via": peer.via, "packetSize": peer.stats.packet_size})
                case tw.Received(peer=peer, message=message):
                    peer.send_reliable(message)
                case tw.Disconnected(reason=reason, detail=detail):
                    print(reason.name, detail, flush=True)
