"""Voice activity detectors, one per module."""
