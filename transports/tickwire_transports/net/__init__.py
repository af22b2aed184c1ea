"""Sockets and the link simulator: everything that touches, or stands in for, a network."""
