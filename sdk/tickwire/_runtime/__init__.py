"""What an engine is plugged into: the interfaces, the real system and the service thread."""
