"""Searches: for the learning rate at which a run reaches a forget accuracy."""
