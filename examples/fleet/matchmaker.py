"""A tiny matchmaker: `POST /join/NAME` answers with a server's invite and a token for it.

A real one signs the player in first, and asks Agones for the server.
"""

import itertools
import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer

from tickwire import fleet


class Matchmaker(HTTPServer):
    def __init__(self, key: fleet.TokenKey, invites: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.key = key
        self.seats = itertools.cycle(itertools.product(["red", "blue"], invites))

    def place(self, name: str) -> dict[str, str]:
        team, invite = next(self.seats)
        fingerprint = invite.partition("#")[2]
        return {"invite": invite, "token": self.key.issue(fingerprint, name, claims={"team": team})}


class Handler(BaseHTTPRequestHandler):
    server: Matchmaker
    timeout = 5

    def do_POST(self) -> None:
        request = re.fullmatch(r"/join/([a-z0-9-]{1,32})", self.path)
        if request is None:
            self.send_error(404, "Use POST /join/NAME")
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.place(request[1])).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
