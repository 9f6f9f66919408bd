"""Our copies of what users bring, kept so that a run outlives their files."""
