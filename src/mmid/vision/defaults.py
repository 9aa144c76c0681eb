"""Defaults of face sampling. Commands import this module at start-up, so it imports nothing."""

FACE_STEP_SECONDS = 2.0
MIN_FACE_PIXELS = 32
