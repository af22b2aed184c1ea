"""One match's server. It admits the holders of tokens, and ends when its last player has left.

The same file runs on one machine, under demo.py, and in a pod of deploy/agones/fleet.yaml.
"""

import argparse
import logging
import time
from pathlib import Path

import prometheus_client

import tickwire as tw
from tickwire import fleet

REREAD_KEYS_EVERY = 10.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=Path, required=True, help="the matchmaker's public keys")
    parser.add_argument("--listen", default="127.0.0.1:0", metavar="HOST:PORT")
    parser.add_argument("--max-peers", type=int, default=16)
    parser.add_argument("--metrics-host", default="127.0.0.1")
    parser.add_argument("--metrics-port", type=int, default=0)
    options = parser.parse_args()
    logging.basicConfig(level=logging.WARNING)
    try:
        serve(options)
    except (tw.ConfigError, OSError) as error:
        parser.exit(1, f"{error}\n")


def serve(options: argparse.Namespace) -> None:
    # With a new identity for each run, no earlier token can name this server, however recent.
    identity = tw.Identity.generate()
    tokens = fleet.TokenChecker(identity.fingerprint, options.keys.read_bytes(), issued_after=0)
    server = tw.listen(
        options.listen, identity=identity, authenticate=tokens, max_peers=options.max_peers
    )
    prometheus_client.REGISTRY.register(fleet.ServerCollector(server))
    metrics, _ = prometheus_client.start_http_server(options.metrics_port, options.metrics_host)

    with server, fleet.Agones(server) as agones:
        print(server.invite(), metrics.server_port, flush=True)
        reread_at = time.monotonic() + REREAD_KEYS_EVERY
        while agones.running:
            for event in server.poll(timeout=0.05):
                match event:
                    case tw.Connected(peer):
                        names = [each.user["sub"] for each in server.peers]
                        peer.send_reliable({"team": peer.user.get("team"), "players": names})
                    case tw.Disconnected() if not server.peers:
                        agones.drain()  # the match is over
            if time.monotonic() >= reread_at:
                reread_at += REREAD_KEYS_EVERY
                reread_keys(tokens, options.keys)


def reread_keys(tokens: fleet.TokenChecker, path: Path) -> None:
    try:
        tokens.set_keys(path.read_bytes())
    except (tw.ConfigError, OSError) as error:
        logging.warning("Keeping the old token keys. %s", error)


if __name__ == "__main__":
    main()
