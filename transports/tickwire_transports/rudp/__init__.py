"""The RUDP transport: a Noise handshake, which gives the packet layer its keys."""
