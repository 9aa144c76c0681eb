"""Temporary storage for decoded audio that is read twice."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from mmid.manifest.interval import Interval
from mmid.media.audio import Waveform

MAX_MEMORY_BYTES = 32 << 20  # about 9 minutes; longer audio is moved to disk
READ_BLOCK_SAMPLES = 1 << 17
_SAMPLE_BYTES = np.dtype(np.float32).itemsize


class AudioSpool:
    """Samples in a temporary file. Append all blocks before the first read."""

    def __init__(self, file: IO[bytes]) -> None:
        self.sample_count = 0
        self._file = file

    def append_block(self, block: Waveform) -> None:
        self._file.write(block.tobytes())
        self.sample_count += len(block)

    def read_intervals(self, intervals: Iterable[Interval[int]]) -> Iterator[Waveform]:
        """Yield the samples of `intervals` in blocks of at most `READ_BLOCK_SAMPLES`."""
        for start, end in intervals:
            self._file.seek(start * _SAMPLE_BYTES)
            for offset in range(start, end, READ_BLOCK_SAMPLES):
                sample_count = min(READ_BLOCK_SAMPLES, end - offset)
                yield np.frombuffer(self._file.read(sample_count * _SAMPLE_BYTES), np.float32)


@contextmanager
def open_audio_spool(scratch_directory: Path) -> Iterator[AudioSpool]:
    with tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES, dir=str(scratch_directory)) as file:
        yield AudioSpool(file)
