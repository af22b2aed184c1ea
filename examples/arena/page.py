"""Builds the browser client in `web/`, and serves its three files. Only this needs Node."""

import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import quote, urlsplit

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "web"
SOURCE = Path(__file__).with_name("web")
MAX_THREADS = 64  # each connection has one

Files = dict[str, tuple[str, bytes]]  # each path's media type and content


class PageError(Exception):
    """The page cannot be built or served. The text says why."""


def _run(*command: str | Path, cwd: Path) -> bytes:
    done = subprocess.run(command, cwd=cwd, capture_output=True)
    if done.returncode:
        name = " ".join(map(str, command))
        raise PageError(f"`{name}` failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def build() -> Files:
    """Generate `game.ts` from the schema, and bundle the client in memory."""
    node, npm = shutil.which("node"), shutil.which("npm")
    if node is None or npm is None:
        raise PageError(
            "The arena's page is built with Node 20 or later, and npm. Install them, or leave out "
            "--web to play with pygame."
        )
    if not (LIBRARY / "node_modules" / "esbuild").exists():
        print("Installing the page's packages. This happens once.", file=sys.stderr)
        _run(npm, "ci", "--no-audit", "--no-fund", cwd=LIBRARY)
    schema = f"{__package__}.protocol:ARENA"
    generate = ["-m", "tickwire", "schema", schema, "--typescript", str(SOURCE / "game.ts")]
    _run(sys.executable, *generate, cwd=ROOT)
    return {
        "/": ("text/html", (SOURCE / "index.html").read_bytes()),
        "/style.css": ("text/css", (SOURCE / "style.css").read_bytes()),
        "/main.js": ("text/javascript", _run(node, SOURCE / "bundle.js", cwd=SOURCE)),
    }


class _Handler(BaseHTTPRequestHandler):
    server: "PageServer"
    timeout = 10

    def do_GET(self) -> None:
        file = self.server.files.get(self.path.partition("?")[0])
        if file is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        media_type, content = file
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-cache")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """The server's log is for the game."""


class PageServer(socketserver.ThreadingTCPServer):
    """Good enough for a LAN. On the internet, put the same files on any web server."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # where it would share a port that is in use

    def __init__(self, files: Files, host: str, port: int) -> None:
        self.files = files
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise PageError(
                f"The page cannot use port {port} ({error}). Give --web another port."
            ) from None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:  # so that `::` is also every IPv4 address
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        super().server_bind()

    def verify_request(self, request: object, client_address: object) -> bool:
        return threading.active_count() < MAX_THREADS

    def link(self, invite: str, rendezvous: str | None = None, code: str | None = None) -> str:
        """What to join goes after the `#`, which a browser sends to no web server.

        It is the `code` if one is given. With a `rendezvous`, the page also takes typed codes.
        """
        host = urlsplit(invite).netloc.rpartition(":")[0]
        link = f"http://{host}:{self.server_address[1]}/#{quote(code or invite, safe=':/?')}"
        return f"{link}&rendezvous={quote(rendezvous, safe=':/?')}" if rendezvous else link
