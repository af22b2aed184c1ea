"""A twin-stick arena on tickwire. docs/arena.md is a tour of its files."""
