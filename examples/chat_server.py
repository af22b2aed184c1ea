"""A chat server. Run it, then give the invite that it prints to chat_client.py."""

import argparse
import contextlib
import signal
import sys
import threading

import tickwire as tw

LONGEST_LINE = 500


def authenticate(attempt: tw.Attempt) -> str:
    """The login is a name, and what this returns becomes `peer.user`."""
    name = attempt.login
    if not isinstance(name, str) or not name.isalnum() or len(name) > 20:
        raise tw.Reject("Choose a name of up to 20 letters and digits.")
    return name


def serve(server: tw.Server, stopping: threading.Event) -> None:
    def announce(line: str) -> None:
        print(line, flush=True)
        server.send_reliable(line)

    while not stopping.is_set():
        for event in server.poll(timeout=0.2):
            match event:
                case tw.Connected(peer):
                    announce(f"* {peer.user} joined over {peer.transport}")
                case tw.Received(peer, str(text)):
                    # Another player's text must not be able to steer anyone's terminal.
                    text = "".join(c if c.isprintable() else "?" for c in text[:LONGEST_LINE])
                    announce(f"{peer.user}: {text}")
                case tw.Received(peer):
                    server.kick(peer, "Only text, please.")
                case tw.Disconnected(peer):
                    announce(f"* {peer.user} left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listen", default="127.0.0.1:7777", help="':7777' opens it to others")
    parser.add_argument("--transport", choices=["rudp", "quic", "both"], default="both")
    options = parser.parse_args()
    transports = ["rudp", "quic"] if options.transport == "both" else [options.transport]
    # Unhandled, SIGTERM ends a process with no goodbye, and its clients wait for a timeout.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    try:
        with tw.listen(options.listen, transports=transports, authenticate=authenticate) as server:
            print(server.invite(), flush=True)
            serve(server, stopping)
    except tw.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
