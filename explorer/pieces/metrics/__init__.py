"""The metrics. docs/metrics.md defines them."""
