"""Image classification: its models and their heads, BatchNorm, pictures, and the contract of users' classifiers."""
