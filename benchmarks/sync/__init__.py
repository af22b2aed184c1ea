"""State sync beside Colyseus and whole snapshots. docs/performance.md has the method."""
