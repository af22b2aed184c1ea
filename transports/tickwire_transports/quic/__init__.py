"""Ordered channels on QUIC streams."""
