"""The benchmark of WebSocket and WebTransport: `python -m benchmarks.tunnels`."""
