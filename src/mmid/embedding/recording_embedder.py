"""Embedding of a whole recording over time. It is decoded in chunks, so memory use does not grow with its duration."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mmid.choices import FaceSelection
from mmid.embedding.embedder import Embedder
from mmid.embedding.inputs import MIN_WINDOW_SAMPLES
from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.media import SAMPLE_RATE
from mmid.media.audio import read_audio, split_into_blocks
from mmid.media.recording import Recording, open_recording
from mmid.models.spec import ModelSpec
from mmid.runtime.config import RuntimeConfig
from mmid.runtime.devices import resolve_device
from mmid.runtime.parallel import catch_item_error, run_parallel
from mmid.speech.vad import find_speech_intervals, pad_to_whole_frames
from mmid.vision.defaults import FACE_STEP_SECONDS, MIN_FACE_PIXELS
from mmid.vision.face_selection import RejectionReason
from mmid.vision.tracking import FaceTracker, sample_faces

EMBEDDING_CHUNK_SECONDS = 64.0  # a whole number of VAD frames
# The last chunk may be up to half as long again, and must still fit in one block.
MAX_BLOCK_SAMPLES = 2 * round(EMBEDDING_CHUNK_SECONDS * SAMPLE_RATE)
TARGET_WINDOW_SAMPLES = 3 * SAMPLE_RATE // 2

_Window = tuple[Interval[float], np.ndarray]  # an interval in seconds and its embedding


@dataclass(frozen=True)
class TimedEmbeddings:
    """One modality's embeddings in time order. A face comes from one frame, so its start equals its end."""

    starts: np.ndarray  # seconds, shape (window_count,)
    ends: np.ndarray
    embeddings: np.ndarray  # L2-normalized, shape (window_count, dimension)


@dataclass(frozen=True)
class RecordingEmbeddings:
    speech: TimedEmbeddings  # the dimension is 0 without a voice model
    faces: TimedEmbeddings
    read_error: str  # why a part of the recording could not be read; empty if all was read


class _Chunk(NamedTuple):
    modality: str
    interval: Interval[float]
    is_continuation: bool


class RecordingEmbedder:
    """Embeds the speech windows and the sampled faces of recordings. The constructor loads all networks."""

    def __init__(self, embedders: Mapping[str, Embedder], vad_model: ModelSpec, runtime: RuntimeConfig) -> None:
        """`embedders` maps "face", "voice" or both to an embedder."""
        self._jobs = runtime.jobs
        self._array_embedders = {modality: embedder.create_array_embedder() for modality, embedder in embedders.items()}
        for array_embedder in self._array_embedders.values():
            array_embedder.load()
        self._vad = vad_model.load(resolve_device(runtime.device, is_small_network=True))
        self._detector = embedders["face"].create_detector().get() if "face" in embedders else None

    def embed_recording(self, path: str, interval: Interval[float]) -> RecordingEmbeddings:
        """Embed `interval`, in seconds, of the recording at `path`.

        Raises:
            ItemError: The recording cannot be opened, lacks the stream that the model needs, or had a transient
                error. A permanent error in one chunk is returned as `read_error` instead.
        """
        with open_recording(path) as recording:
            interval = recording.clamp_interval(interval)
            header_interval = Interval(interval.start, min(interval.end, recording.duration))
            modalities = self._select_modalities(recording)
        chunks = [
            _Chunk(modality, chunk_interval, is_continuation=index > 0)
            for index, chunk_interval in enumerate(split_into_chunks(interval, header_interval.duration))
            for modality in modalities
        ]
        windows: dict[str, list[_Window]] = {"voice": [], "face": []}
        read_error = ""
        embed_chunk = partial(catch_item_error, partial(self._embed_chunk, path))
        for chunk, result in run_parallel(embed_chunk, chunks, "embedding recording", self._jobs, ordered=True):
            if not isinstance(result, ItemError):
                chunk_windows, chunk_error = result
            elif result.is_permanent:
                chunk_windows, chunk_error = [], str(result)
            else:  # a result with this gap would be stored as finished
                raise result
            windows[chunk.modality] += chunk_windows
            read_error = read_error or chunk_error
        if "voice" not in modalities:
            windows["voice"] = _infer_speech_from_faces(windows["face"], header_interval)
        return RecordingEmbeddings(_stack_windows(windows["voice"]), _stack_windows(windows["face"]), read_error)

    def _select_modalities(self, recording: Recording) -> list[str]:
        """Audio is read whenever it exists, because a face model also needs to know when someone speaks."""
        modalities = []
        if recording.audio_stream:
            modalities.append("voice")
        elif "voice" in self._array_embedders:
            raise ItemError("has no audio stream", code="no_audio_stream")
        if recording.video_stream and "face" in self._array_embedders:
            modalities.append("face")
        elif "voice" not in self._array_embedders:
            raise ItemError("has no video stream", code="no_video_stream")
        return modalities

    def _embed_chunk(self, path: str, chunk: _Chunk) -> tuple[list[_Window], str]:
        embed = self._embed_speech if chunk.modality == "voice" else self._embed_faces
        with open_recording(path) as recording:
            windows = list(embed(recording, chunk.interval))
            return windows, recording.get_read_error(chunk.interval, is_continuation=chunk.is_continuation)

    def _embed_faces(self, recording: Recording, interval: Interval[float]) -> Iterator[_Window]:
        assert self._detector is not None
        tracker = FaceTracker(self._detector, FaceSelection.DOMINANT, MIN_FACE_PIXELS)
        for seconds, crop in sample_faces(recording, tracker, interval, FACE_STEP_SECONDS):
            if not isinstance(crop, RejectionReason):
                yield Interval(seconds, seconds), self._array_embedders["face"].embed([crop])[0]

    def _embed_speech(self, recording: Recording, interval: Interval[float]) -> Iterator[_Window]:
        block_start = interval.start
        for block in split_into_blocks(read_audio(recording, interval), MAX_BLOCK_SAMPLES):
            probabilities = self._vad.compute_speech_probabilities([pad_to_whole_frames(block)])
            windows = [
                window
                for speech in find_speech_intervals(probabilities, len(block))
                for window in split_into_windows(speech)
            ]
            if windows and "voice" in self._array_embedders:
                embeddings = self._array_embedders["voice"].embed([block[start:end] for start, end in windows])
            else:
                embeddings = np.zeros((len(windows), 0), np.float32)
            for (start, end), embedding in zip(windows, embeddings, strict=True):
                yield Interval(block_start + start / SAMPLE_RATE, block_start + end / SAMPLE_RATE), embedding
            block_start += len(block) / SAMPLE_RATE


def split_into_chunks(interval: Interval[float], expected_seconds: float) -> list[Interval[float]]:
    """Split `interval` every `EMBEDDING_CHUNK_SECONDS`.

    The number of chunks follows from `expected_seconds`. The last chunk extends to the end of `interval`, because a
    header may understate the duration.
    """
    chunk_count = round(expected_seconds / EMBEDDING_CHUNK_SECONDS) if math.isfinite(expected_seconds) else 1
    return interval.split_at([interval.start + index * EMBEDDING_CHUNK_SECONDS for index in range(1, chunk_count)])


def split_into_windows(speech: Interval[int]) -> list[Interval[int]]:
    """Split speech, in samples, into equal windows of about `TARGET_WINDOW_SAMPLES`. Too short speech gives none."""
    if speech.duration < MIN_WINDOW_SAMPLES:
        return []
    window_count = max(1, round(speech.duration / TARGET_WINDOW_SAMPLES))
    boundaries = np.linspace(speech.start, speech.end, window_count + 1, dtype=int)
    return speech.split_at(boundaries[1:-1].tolist())


def _infer_speech_from_faces(faces: list[_Window], interval: Interval[float]) -> list[_Window]:
    """Without audio, assume that the person on screen speaks for one sampling step around each face."""
    if not faces:
        return []
    times = [face_interval.start for face_interval, _ in faces]
    bounds = interval.split_at([(earlier + later) / 2 for earlier, later in pairwise(times)])
    half_step = FACE_STEP_SECONDS / 2
    return [
        (Interval(max(time - half_step, bound.start), min(time + half_step, bound.end)), np.zeros(0, np.float32))
        for time, bound in zip(times, bounds, strict=True)
    ]


def _stack_windows(windows: list[_Window]) -> TimedEmbeddings:
    if not windows:
        return TimedEmbeddings(np.zeros(0), np.zeros(0), np.zeros((0, 0), np.float32))
    intervals, embeddings = zip(*windows, strict=True)
    starts, ends = np.array(intervals).T
    return TimedEmbeddings(starts, ends, np.array(embeddings))
