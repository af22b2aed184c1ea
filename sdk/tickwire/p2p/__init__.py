"""Sessions between players, the rendezvous that introduces them, and LAN discovery.

Everything here is private: `tickwire` exports the public names. docs/p2p-protocol.md has the wire.
"""
