"""Queues, sequencing, fragments, flow control and scheduling, shared by every transport.

A *lane* is one numbered sequence of messages in one direction, much like a QUIC stream. Each
channel has the lane with its own number. An unordered channel has a second for its larger messages,
so that they do not hold up small ones, and two more lanes are internal.

A message's *cost* is its size plus `OVERHEAD`. Buffers and credit are all counted in cost.
"""
