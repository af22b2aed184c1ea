"""Encrypted game networking: reliable UDP and QUIC behind one API."""
