"""A client for chat_server.py. Type a line to send it, and Ctrl-C to leave."""

import argparse
import contextlib
import sys
import threading

import tickwire as tw


def show(text: str) -> None:
    """Text from the network must not be able to steer the terminal."""
    print("".join(c if c.isprintable() else "?" for c in text), flush=True)


def send_typed_lines(client: tw.Client) -> None:
    """Reading the keyboard blocks, so it has a thread. Any thread may send, and close."""
    with contextlib.suppress(tw.NotConnected), open(0, errors="replace", closefd=False) as keyboard:
        for line in keyboard:
            if line.strip():
                client.send_reliable(line.strip())
    client.close()


def chat(client: tw.Client) -> None:
    threading.Thread(target=send_typed_lines, args=[client], daemon=True).start()
    while True:
        for event in client.poll(timeout=1.0):
            match event:
                case tw.Received(_, str(line)):
                    show(line)
                case tw.Disconnected(_, _, detail):
                    show(f"* {detail}")
                    return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("invite", help="what the server printed")
    parser.add_argument("--name", default="guest")
    parser.add_argument("--transport", choices=["rudp", "quic"], default="rudp")
    options = parser.parse_args()
    try:
        with tw.connect(options.invite, transport=options.transport, login=options.name) as client:
            chat(client)
    except tw.Error as error:
        show(str(error))
        sys.exit(1)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
