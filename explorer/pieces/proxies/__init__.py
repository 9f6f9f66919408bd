"""Scores of how hard each forget sample is."""
