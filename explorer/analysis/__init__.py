"""Tables and sentences computed from runs."""
