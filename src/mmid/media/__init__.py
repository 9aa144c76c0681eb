"""Decoding and encoding of video, audio and images."""

SAMPLE_RATE = 16_000
