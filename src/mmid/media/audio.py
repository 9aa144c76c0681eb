"""Audio as blocks of 16 kHz mono samples on the recording's timeline."""

import math
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.media import SAMPLE_RATE
from mmid.media.recording import Recording

Waveform = NDArray[np.float32]  # shape (sample_count,), at SAMPLE_RATE, full scale 1.0

BLOCK_SECONDS = 16
# A decoder needs some audio before the first sample that is used.
PRE_ROLL_SECONDS = 0.5
# Some containers round timestamps, so only a larger step is a gap.
MIN_GAP_SECONDS = 0.1
# A channel below this fraction of the loudest channel's power carries only noise.
MIN_CHANNEL_POWER_RATIO = 1e-3

# A frame decodes in microseconds, so concurrent decoders mostly contend for the GIL. With this lock one thread
# decodes a block while the others resample or run their network.
_DECODE_LOCK = threading.Lock()


def read_audio(recording: Recording, interval: Interval[float]) -> Iterator[Waveform]:
    """Decode `interval` (in seconds) into blocks of varying length.

    Gaps in the stream are filled with silence, so that a sample's index determines its time.

    Raises:
        ItemError: The recording has no audio stream.
    """
    stream = recording.audio_stream
    if stream is None:
        raise ItemError("has no audio stream", code="no_audio_stream")
    exact_count = interval.duration * SAMPLE_RATE
    max_count = round(exact_count) if math.isfinite(exact_count) else math.inf
    sample_count = 0
    for offset, block in _decode_blocks(recording, stream.index, interval):
        while sample_count < min(offset, max_count):
            silence_end = int(min(offset, max_count, sample_count + BLOCK_SECONDS * SAMPLE_RATE))
            yield np.zeros(silence_end - sample_count, np.float32)
            sample_count = silence_end
        block = block[sample_count - offset :][: int(min(max_count - sample_count, len(block)))]
        if len(block):
            sample_count += len(block)
            yield block


def write_wav(path: Path, blocks: Iterable[Waveform]) -> int:
    """Write a 16-bit PCM file, and return its sample count."""
    try:
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16", format="WAV") as file:
            for block in blocks:
                file.write(block)
            return int(file.frames)
    except soundfile.LibsndfileError as error:
        raise OSError(f"cannot write {path} ({error.error_string}); is the disk full?") from None


def split_into_blocks(blocks: Iterable[Waveform], block_samples: int) -> Iterator[Waveform]:
    """Regroup `blocks` into blocks of `block_samples` samples; the last may be shorter."""
    buffer: Waveform = np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) >= block_samples:
            yield buffer[:block_samples]
            buffer = buffer[block_samples:]
    if len(buffer):
        yield buffer


def downmix_to_mono(channels: NDArray[np.generic]) -> Waveform:
    """Average the non-silent channels, inverting those whose polarity opposes the first of them.

    Args:
        channels: Shape (channel_count, sample_count). Non-finite samples count as 0.
    """
    samples = np.asarray(channels, np.float32)
    if not np.isfinite(samples.sum()):
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
    if len(samples) == 1:
        return samples.ravel()
    gram_matrix = np.einsum("it,jt->ij", samples, samples)
    powers = gram_matrix.diagonal()
    is_active = powers >= powers.max() * MIN_CHANNEL_POWER_RATIO
    polarities = np.where(gram_matrix[is_active.argmax()] < 0, -1, 1)
    weights = polarities * is_active / is_active.sum()
    mono: Waveform = weights.astype(np.float32) @ samples
    return mono


class _FrameBuffer:
    """Buffers contiguous frames of one format, to convert them a block at a time instead of one by one.

    Attributes:
        end_time: The time in seconds after the last appended sample.
    """

    def __init__(self, first_frame: av.AudioFrame, start_time: float, interval_start: float) -> None:
        self.end_time = start_time
        self._offset = round((start_time - interval_start) * SAMPLE_RATE)
        self._sample_rate = first_frame.sample_rate
        self._frame_format = self._get_frame_format(first_frame)
        self._fifo = av.AudioFifo()
        self._float_converter = av.AudioResampler(format="fltp")
        self._resampler = soxr.ResampleStream(self._sample_rate, SAMPLE_RATE, 1)

    @staticmethod
    def _get_frame_format(frame: av.AudioFrame) -> tuple[int, str, str]:
        return frame.sample_rate, frame.format.name, frame.layout.name

    @property
    def is_full(self) -> bool:
        return self._fifo.samples >= BLOCK_SECONDS * self._sample_rate

    def can_append(self, frame: av.AudioFrame, time: float) -> bool:
        has_gap = time > self.end_time + MIN_GAP_SECONDS  # false for a frame without a timestamp (NaN)
        return not has_gap and self._get_frame_format(frame) == self._frame_format

    def append_frame(self, frame: av.AudioFrame) -> None:
        self.end_time += frame.samples / self._sample_rate
        frame.pts = None
        self._fifo.write(frame)

    def pop_block(self, *, is_last: bool) -> tuple[int, Waveform]:
        """Empty the buffer, and return the block with its offset in samples from the interval's start."""
        frame = self._fifo.read()
        chunks: list[NDArray[np.generic]]
        if frame is None:
            chunks = []
        elif frame.format.name == "s16":  # for a short clip, faster than initializing the converter
            chunks = [frame.to_ndarray().reshape(frame.samples, -1).T / np.float32(2**15)]
        else:
            chunks = [converted.to_ndarray() for converted in self._float_converter.resample(frame)]
        block = np.concatenate([np.zeros(0, np.float32), *map(downmix_to_mono, chunks)])
        if self._sample_rate != SAMPLE_RATE:
            block = self._resampler.resample_chunk(block, last=is_last)
        offset = self._offset
        self._offset += len(block)
        return offset, block


def _decode_blocks(
    recording: Recording, stream_index: int, interval: Interval[float]
) -> Iterator[tuple[int, Waveform]]:
    """Yield each block with its offset in samples from `interval.start`, which is negative in the pre-roll."""
    buffers = _fill_buffers(recording, stream_index, interval)
    while True:
        with _DECODE_LOCK:
            buffer, is_last = next(buffers, (None, True))
        if buffer is None:
            return
        yield buffer.pop_block(is_last=is_last)


def _fill_buffers(
    recording: Recording, stream_index: int, interval: Interval[float]
) -> Iterator[tuple[_FrameBuffer, bool]]:
    """Yield a buffer whenever it has a block ready, with whether that is the buffer's last block."""
    start, end = interval
    buffer: _FrameBuffer | None = None
    for packet in recording.read_packets(stream_index, start - PRE_ROLL_SECONDS):
        for frame in recording.decode_packet(packet):
            time = recording.get_presentation_time(frame)
            if buffer is None or not buffer.can_append(frame, time):
                if buffer is not None:
                    yield buffer, True
                    time = max(buffer.end_time, time)
                buffer = _FrameBuffer(frame, 0 if math.isnan(time) else time, start)
            buffer.append_frame(frame)
            if buffer.is_full:
                yield buffer, False
        if buffer is not None and buffer.end_time > end + MIN_GAP_SECONDS:
            break
    if buffer is not None:
        yield buffer, True
