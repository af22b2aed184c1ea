"""Measures tickwire beside ENet, KCP, aioquic and websockets. docs/performance.md is the method."""
