"""What the engine reports. The store, the shipped cache and the Python API all hold these same records."""
