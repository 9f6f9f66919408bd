"""Background work: asking for it, and the worker and Ray back end that do it."""
