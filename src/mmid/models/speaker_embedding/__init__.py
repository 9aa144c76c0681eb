"""Speaker embedding models, one per module."""
