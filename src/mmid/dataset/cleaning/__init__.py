"""Detection of mislabelled items."""
