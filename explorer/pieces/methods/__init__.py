"""The unlearning methods. docs/methods.md gives their sources, and the departures from them."""
