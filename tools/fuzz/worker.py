"""One target under atheris: `python -m tools.fuzz.worker NAME [libFuzzer's arguments]`."""

import sys

import atheris  # type: ignore[import-not-found,import-untyped,unused-ignore]


def main() -> None:
    # What tickwire would import only on first use must be imported here, to be instrumented.
    with atheris.instrument_imports(include=["tickwire", "tickwire_transports", "websockets"]):
        from tools.fuzz.catalogue import TARGETS

        import tickwire.p2p.member._member
        import tickwire.p2p.rendezvous._node  # noqa: F401
        import tickwire_transports.net.tunnel_client
        import tickwire_transports.net.tunnel_server
        import tickwire_transports.net.webtransport_socket
        import tickwire_transports.quic.endpoints  # noqa: F401

    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]].run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
