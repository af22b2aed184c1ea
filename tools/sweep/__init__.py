"""Congestion control over many links and kinds of traffic, in virtual time."""
