"""The search for the order that retains most, or least."""
