"""Queues, windows, sequencing, fragments and scheduling, shared by every transport."""
