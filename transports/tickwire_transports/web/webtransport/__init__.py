"""RUDP packets in WebTransport datagrams, on the server's UDP port. See docs/tunnel-protocol.md."""
