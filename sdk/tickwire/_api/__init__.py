"""What a game holds: endpoints, peers, groups, calls, events and statistics."""
