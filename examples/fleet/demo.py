"""The whole path on one machine: a matchmaker, two server processes and four players.

Run it with `python examples/fleet/demo.py`. It uses only loopback, and ends by itself.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

from matchmaker import Matchmaker
from prometheus_client.parser import text_string_to_metric_families

import tickwire as tw
from tickwire import fleet

PLAYERS = {"knight": "rudp", "archer": "rudp", "wizard": "quic", "rogue": "quic"}


def main() -> None:
    with ExitStack() as cleanup:
        # The matchmaker keeps the key. Servers get its public half, and never call the matchmaker.
        key = fleet.TokenKey.generate()
        public = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "keys.json")
        public.write_text(key.export_public())
        processes = [start_server(public, cleanup) for _ in range(2)]
        metrics_ports = dict(map(read_greeting, processes))
        invites = list(metrics_ports)
        names = {invite: f"server {number}" for number, invite in enumerate(invites, 1)}

        matchmaker = cleanup.enter_context(Matchmaker(key, invites))
        threading.Thread(target=matchmaker.serve_forever, args=[0.05], daemon=True).start()
        cleanup.callback(matchmaker.shutdown)

        with ExitStack() as players:
            for player, transport in PLAYERS.items():
                seat = json.loads(fetch("POST", matchmaker.server_port, f"/join/{player}"))
                invite, token = seat["invite"], seat["token"]
                client = players.enter_context(tw.connect(invite, transport=transport, login=token))
                welcome = first_message(client)
                print(
                    f"{player} is on {names[invite]} over {transport}, in team {welcome['team']}. "
                    f"There now: {', '.join(welcome['players'])}."
                )

            print("The last token again:", refusal(invite, token))
            print("That token elsewhere:", refusal(invites[0], token))
            for invite, port in metrics_ports.items():
                print(f"Prometheus sees {count_peers(port)} players on {names[invite]}.")

        for name, process in zip(names.values(), processes, strict=True):
            print(f"Its players have left, and {name} has ended with status {process.wait(10)}.")


def start_server(keys: Path, cleanup: ExitStack) -> subprocess.Popen[str]:
    command = [sys.executable, str(Path(__file__).with_name("server.py")), "--keys", str(keys)]
    # Even if this demo runs in an Agones pod, its two servers are not that pod's game server.
    environment = os.environ | {"AGONES_SDK_HTTP_PORT": ""}
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    return process


def read_greeting(process: subprocess.Popen[str]) -> tuple[str, int]:
    """The invite and the metrics port, which a server prints once it listens."""
    assert process.stdout is not None
    words = process.stdout.readline().split()
    if not words:
        sys.exit("A server did not start.")
    return words[0], int(words[1])


def fetch(method: str, port: int, path: str) -> str:
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request(method, path)
        return connection.getresponse().read().decode()


def first_message(client: tw.Client) -> dict[str, list[str]]:
    while client.connected:
        for event in client.poll(timeout=0.1):
            if isinstance(event, tw.Received):
                return dict(event.message)
    sys.exit("The server left without a welcome.")


def refusal(invite: str, token: str) -> str:
    try:
        tw.connect(invite, login=token).close()
    except tw.ConnectError as error:
        return f"{fleet.TokenRefusal(error.code).name}. {error.detail}"
    sys.exit("The server took a token that it should have refused.")


def count_peers(port: int) -> int:
    families = text_string_to_metric_families(fetch("GET", port, "/metrics"))
    peers = next(family for family in families if family.name == "tickwire_server_peers")
    return int(sum(sample.value for sample in peers.samples))


if __name__ == "__main__":
    main()
