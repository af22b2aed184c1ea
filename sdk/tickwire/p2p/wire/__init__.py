"""The formats of docs/p2p-protocol.md: codes, datagrams, control messages and rosters."""
