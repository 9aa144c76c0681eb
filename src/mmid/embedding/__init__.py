"""The path from segments to embeddings, and its cache."""
