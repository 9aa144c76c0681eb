"""Face embedding models, one per module."""
