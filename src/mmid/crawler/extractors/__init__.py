"""One extractor per parliament. `base.py` defines the interface and `registry.py` lists the implementations."""
