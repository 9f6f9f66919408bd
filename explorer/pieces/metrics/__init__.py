"""The metrics. docs/reference.md lists them, from their own definitions."""
