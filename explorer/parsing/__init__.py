"""From what people type to validated settings. Unlike `spec`, this looks up data and keeps users' files."""
