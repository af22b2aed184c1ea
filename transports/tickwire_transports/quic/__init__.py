"""Ordered channels on QUIC streams. The only importer of aioquic."""
