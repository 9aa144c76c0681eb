"""Paths of the shared datasets and weights. benchmarks/shared_data.py defines them."""

from shared_data import DATA_DIRECTORY, MODELS_DIRECTORY, SHARED_DIRECTORY, SITES_DIRECTORY

__all__ = ["DATA_DIRECTORY", "MODELS_DIRECTORY", "SHARED_DIRECTORY", "SITES_DIRECTORY"]
