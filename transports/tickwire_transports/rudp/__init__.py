"""Reliable UDP: the handshake, packet protection, acks, recovery, congestion and paths."""
