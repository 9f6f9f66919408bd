"""The model zoo, and the adapter through which the engine uses any model."""
