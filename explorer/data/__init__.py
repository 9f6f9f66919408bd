"""Data sources, kept as memory-mapped uint8 arrays with class names and a fingerprint."""
