"""Sentences and tables of text about the numbers of `explorer.analysis`."""
