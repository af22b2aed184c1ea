"""Bytes on numbered channels, over RUDP, QUIC or memory. Internal: games import `tickwire`."""
