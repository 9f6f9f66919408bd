"""Parts of a result that several pages show."""
