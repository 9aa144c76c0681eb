"""Data set construction: splits, data card, exporters and erasure."""
