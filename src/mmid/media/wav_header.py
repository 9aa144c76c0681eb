"""Facts from a WAV header, read without importing a decoder."""

import os
import wave

from mmid.media import SAMPLE_RATE

HEADER_BYTES = 44
SAMPLE_BYTES = 2


def is_canonical_wav(path: str) -> bool:
    """Whether the file is complete 16-bit mono PCM at `SAMPLE_RATE`, with no other chunks."""
    try:
        with wave.open(path) as wav:
            has_format = wav.getparams()[:3] == (1, SAMPLE_BYTES, SAMPLE_RATE)
            data_bytes: int = wav.getnframes() * SAMPLE_BYTES
            return has_format and 0 < data_bytes == os.path.getsize(path) - HEADER_BYTES
    except (wave.Error, EOFError):
        return False


def read_wav_duration(path: str) -> float:
    """Return the length of a canonical WAV file in seconds."""
    with wave.open(path) as wav:
        return int(wav.getnframes()) / SAMPLE_RATE
