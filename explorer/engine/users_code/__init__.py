"""Calling a user's own functions, for any task."""
