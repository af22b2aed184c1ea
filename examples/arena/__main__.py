"""A twin-stick arena. With no arguments it opens the menu."""

import argparse
import importlib.util
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import tickwire as tw

from . import page
from .options import BAD_LINK, NO_RENDEZVOUS, Options
from .protocol import MAX_NAME, MAX_PLAYERS
from .server import ArenaServer, log


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m examples.arena", description=__doc__)
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--host", action="store_true", help="host a game and play in it")
    mode("--join", metavar="CODE", help="join a game by its code or its invite")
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
    add(
        "--rendezvous",
        default=os.environ.get("TICKWIRE_RENDEZVOUS"),
        metavar="INVITE",
        help="what `tickwire rendezvous` printed, for join codes and public games "
        "(default: the variable TICKWIRE_RENDEZVOUS)",
    )
    add("--public", action="store_true", help="list the hosted game at the rendezvous, for anyone")
    seats = "where to save tickets, for getting back in after a crash (default: %(default)s)"
    add("--seats", type=Path, default="~/.tickwire-arena", metavar="FOLDER", help=seats)
    args = parser.parse_args()
    if args.public and not args.rendezvous:
        parser.error(f"--public needs --rendezvous. {NO_RENDEZVOUS}")
    if args.public and args.no_lan:
        parser.error("A public game is listed on its LAN too. Leave out --public or --no-lan.")
    return args


def serve(options: Options, page_port: int | None) -> None:
    files = {} if page_port is None else page.build()
    # The handler only sets a flag, because an exception could land in the middle of a tick.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    server = ArenaServer(options, options.link)
    try:
        while server.awaiting_code:
            if stopping.is_set():
                return
            server.update(wait=True)
        if options.rendezvous and not server.endpoint.code:
            sys.exit(server.problem)
        if server.problem:
            log.warning("%s", server.problem)
        address = server.endpoint.address[0]
        site = None if page_port is None else page.PageServer(files, address, page_port)
        print(*ways_in(server.endpoint, options.rendezvous, site), sep="\n", flush=True)
        while not stopping.is_set():
            server.update(wait=True)
    finally:
        server.endpoint.close("The server has shut down.", linger=1.0)


def ways_in(server: tw.Server, rendezvous: str | None, site: page.PageServer | None) -> list[str]:
    invite, code = server.invite(), server.code
    lines = [invite]
    if site:
        if rendezvous and "?web" not in rendezvous:
            log.warning("Browsers cannot join by the code unless the rendezvous runs with --web.")
            rendezvous = None
        lines = [f"In a browser: {site.link(invite, rendezvous)}", f"With --join:  {invite}"]
        if rendezvous:
            lines.append(f"In a browser, by the code: {site.link(invite, rendezvous, code)}")
    return [*lines, f"Join code: {code}"] if code else lines


def main() -> None:
    args = parse()
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    options = Options(
        name=args.name,
        transport=args.transport,
        link=BAD_LINK if args.bad_link else None,
        listen=args.listen,
        lan=not args.no_lan,
        rendezvous=args.rendezvous or None,
        public=args.public,
        seats=Path(os.path.expanduser(args.seats)),
        web=args.web is not None,
        bots=args.bots,
    )
    if args.dedicated or options.web:
        serve(options, args.web)
    elif importlib.util.find_spec("pygame"):
        from .window import run  # not at the top, because a dedicated server needs no pygame

        run(options, args.join, args.host)
    else:
        sys.exit("The arena's window needs pygame-ce: pip install pygame-ce")


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            main()
    except (tw.ConfigError, tw.ListenError, page.PageError) as error:
        sys.exit(str(error))
