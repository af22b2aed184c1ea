"""Sessions, servers with a code, the rendezvous that introduces their players, and discovery.

Everything here is private: `tickwire` exports the public names. docs/p2p-protocol.md has the wire.
"""
