"""What takes both the store and analysis to find."""
