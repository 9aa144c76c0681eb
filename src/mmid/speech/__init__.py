"""Voice activity detection, and packing of speech into clips."""
