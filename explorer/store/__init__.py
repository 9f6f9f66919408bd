"""What is kept: runs and the queue in SQLite, weights as safetensors, shipped runs as Parquet."""
