"""Metrics, error analysis and leakage checks."""
