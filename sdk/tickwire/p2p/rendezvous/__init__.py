"""Reaching a player behind a NAT: the rendezvous and its client, the relay, and hole punching."""
