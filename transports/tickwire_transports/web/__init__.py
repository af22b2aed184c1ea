"""Tunnels, which carry RUDP packets unchanged where UDP cannot go: see docs/tunnel-protocol.md."""
