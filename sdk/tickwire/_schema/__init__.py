"""What a game declares, and how its messages become bytes."""
