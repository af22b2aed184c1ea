"""The packet layer under both transports: protection, acks, recovery, congestion and paths."""
