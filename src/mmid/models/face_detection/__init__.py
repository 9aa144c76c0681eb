"""Face detectors, one per module."""
