"""An echo server that players reach over UDP, or through Caddy where UDP is blocked."""

import os

import tickwire as tw

domain = os.environ["GAME_DOMAIN"]
web = tw.Web(url=f"wss://{domain}/game", bind="127.0.0.1:8080", proxies=["127.0.0.1"])

with tw.listen(":7777", identity="server.key", web=web) as server:
    print(server.invite(domain), flush=True)
    while True:
        for event in server.poll(timeout=1):
            match event:
                case tw.Connected(peer):
                    print(f"{peer.address[0]} has joined by {peer.via}", flush=True)
                case tw.Received(_, message):
                    server.send_reliable(message)
