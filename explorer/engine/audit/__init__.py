"""Tests of whether a model has really forgotten."""
