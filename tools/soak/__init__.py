"""Long runs over bad links, with every message checked. See docs/robustness.md."""
