"""A twin-stick arena. With no arguments it opens the menu."""

import argparse
import importlib.util
import logging
import sys
from contextlib import suppress

import tickwire as tw

from . import page
from .options import BAD_LINK, Options
from .protocol import MAX_NAME, MAX_PLAYERS
from .server import ArenaServer


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m examples.arena", description=__doc__)
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--host", action="store_true", help="host a game and play in it")
    mode("--join", metavar="INVITE", help="join a game")
    mode("--dedicated", action="store_true", help="serve without a window, and print the invite")
    web = "the same, with a page for browsers on this port (default: 8000); print its link"
    mode("--web", type=int, nargs="?", const=8000, metavar="PORT", help=web)
    add = parser.add_argument
    add("--name", default=Options.name, help=f"your name, of up to {MAX_NAME} characters")
    add("--transport", choices=["rudp", "quic"], default="rudp", help="a server answers both")
    add("--bad-link", action="store_true", help="add a 90 ms round trip, jitter and 10%% loss")
    add("--listen", default=Options.listen, metavar="HOST:PORT", help="default: %(default)s")
    add("--bots", type=int, choices=range(MAX_PLAYERS), default=Options.bots, help="default: 3")
    add("--no-lan", action="store_true", help="neither advertise nor look for games on the LAN")
    return parser.parse_args()


def serve(options: Options, page_port: int | None) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("arena").setLevel(logging.INFO)
    files = {} if page_port is None else page.build()
    server = ArenaServer(options, options.link)
    try:
        invite = server.endpoint.invite()
        if page_port is None:
            print(invite, flush=True)
        else:
            link = page.PageServer(files, server.endpoint.address[0], page_port).link(invite)
            print(f"In a browser: {link}\nWith --join:  {invite}", flush=True)
        while True:
            server.update(wait=True)
    finally:
        server.endpoint.close("The server has shut down.", linger=1.0)


def main() -> None:
    args = parse()
    options = Options(
        name=args.name,
        transport=args.transport,
        link=BAD_LINK if args.bad_link else None,
        listen=args.listen,
        lan=not args.no_lan,
        web=args.web is not None,
        bots=args.bots,
    )
    if args.dedicated or options.web:
        serve(options, args.web)
    elif importlib.util.find_spec("pygame"):
        from .app import run  # not at the top, because a dedicated server needs no pygame

        run(options, args.join, args.host)
    else:
        sys.exit("The arena's window needs pygame-ce: pip install pygame-ce")


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            main()
    except (tw.ConfigError, tw.ListenError, page.PageError) as error:
        sys.exit(str(error))
