"""The numerical work. It takes tensors and a spec, yields events, and knows no store, queue or page."""
