"""Model registry, weight downloads and one network per module."""
