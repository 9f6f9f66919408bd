"""The appendix of the paper, equations 9 to 12, measured on real networks."""
