"""What the engine does with any model."""
