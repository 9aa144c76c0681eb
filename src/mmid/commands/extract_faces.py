"""`mmid extract-faces`: extract aligned crops of the speaker's face from videos and images."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mmid.choices import FaceSelection
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import (
    DetectorOption,
    DeviceConfig,
    ExtractionConfig,
    InputsArgument,
    Option,
    OutputOption,
)
from mmid.manifest.file_types import is_image
from mmid.manifest.inputs import read_inputs
from mmid.manifest.text import format_count
from mmid.media.container_cache import ContainerCache
from mmid.models.lazy_model import LazyModel, preload_model
from mmid.models.registry import resolve_model
from mmid.runtime.cluster import use_scheduler
from mmid.runtime.devices import resolve_device
from mmid.storage.artifacts import OutputSpec
from mmid.storage.extraction_tasks import (
    EXTRACTION_CHUNK_SECONDS,
    ExtractedFile,
    ExtractionResult,
    ExtractionTask,
    ExtractorOutput,
)
from mmid.storage.files import create_scratch_path
from mmid.storage.incremental_extraction import EXTRACTION_ARTIFACTS, IncrementalExtraction
from mmid.storage.output_directory import open_output_directory
from mmid.storage.result import Result
from mmid.vision.defaults import FACE_STEP_SECONDS, MIN_FACE_PIXELS

if TYPE_CHECKING:
    from mmid.media.image import ImageArray
    from mmid.vision.face_selection import RejectionReason

CACHE_VERSION = 3  # increment it when the same input gives different crops
OUTPUT_SPEC = OutputSpec("extract-faces", EXTRACTION_ARTIFACTS)
DETECTOR_COLUMN = "detector"


@dataclass(frozen=True)
class ExtractFacesConfig(ExtractionConfig, DeviceConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    every: Annotated[float, Option("Sampling step; each step gives one crop.", metavar="SECONDS", minimum=0.01)] = (
        FACE_STEP_SECONDS
    )
    pick: Annotated[str, Option("Rule that selects the speaker among several faces.", choices=FaceSelection)] = (
        FaceSelection.DOMINANT
    )
    max_per_speech: Annotated[int | None, Option("Maximum number of crops, spread over the speech.", minimum=1)] = None
    min_face: Annotated[int, Option("Reject smaller faces.", metavar="PIXELS", minimum=0)] = MIN_FACE_PIXELS
    edge_faces: Annotated[bool, Option("Accept small faces at a video's sides, where interpreters appear.")] = False
    detector: DetectorOption = None


@dataclass(frozen=True)
class SamplingSettings:
    """The options that determine the crops. Unlike the config, which holds the inputs, this is sent to workers."""

    step_seconds: float
    selection: FaceSelection
    max_crop_count: int | None
    min_face_pixels: int
    allow_edge_faces: bool

    def to_cache_key(self) -> tuple[object, ...]:
        return self.step_seconds, self.selection.value, self.max_crop_count, self.min_face_pixels, self.allow_edge_faces


@define_command(ExtractFacesConfig, OUTPUT_SPEC, group=CommandGroup.DATASET, example="mmid extract-faces raw -o faces")
def extract_faces(config: ExtractFacesConfig) -> Result:
    """Extract aligned crops of the speaker's face from videos and images.

    A speech gives one crop every `every` seconds, and a still image gives one crop.
    """
    settings = SamplingSettings(
        float(config.every), FaceSelection(config.pick), config.max_per_speech, config.min_face, config.edge_faces
    )
    detector_spec = resolve_model("detect", config.detector)
    device = resolve_device(config.device, is_small_network=True)
    command_input = read_inputs(config.inputs, config.exclude)
    cache_settings = (CACHE_VERSION, detector_spec.cache_id, settings.to_cache_key())
    # With a crop limit, the step depends on the whole segment's duration, and there is little work to divide.
    split_task = None if settings.max_crop_count else partial(_split_into_chunks, settings.step_seconds)

    def create_extractor() -> FaceExtractor:
        return FaceExtractor(preload_model(detector_spec, device), settings)

    with use_scheduler(config.scheduler), open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        extraction = IncrementalExtraction(
            output, cache_settings, prune=config.prune, retry=config.retry, shard=config.shard
        )
        extraction.run(command_input.manifest.segments, create_extractor, "detecting faces", config.jobs, split_task)
        if rejection_counts := extraction.aggregate_counts():
            reasons = ", ".join(f"{count:,.0f} {reason}" for reason, count in sorted(rejection_counts.items()))
            output.notes.append(f"frames and images skipped: {reasons}")
        manifest = extraction.build_manifest(command_input.manifest, modality="face")
        # An input that is already a crop is not aligned again, so it keeps the name of its original detector.
        segments = [
            segment.with_extra(detector=segment.extra.get(DETECTOR_COLUMN) or detector_spec.name)
            for segment in manifest.segments
        ]
        manifest = manifest.with_segments(segments, [DETECTOR_COLUMN])
        return extraction.finish(manifest, format_count(len(segments), "face"))


@dataclass
class _CropWriter:
    """Writes one task's crops to scratch files, and counts its rejections by reason."""

    scratch_directory: Path
    scratch_paths: list[Path] = field(default_factory=list)
    result: ExtractionResult = field(default_factory=ExtractionResult)

    def add_sample(self, crop_or_reason: ImageArray | RejectionReason, time: float | None = None) -> None:
        from mmid.media.image import write_face_crop
        from mmid.vision.face_selection import RejectionReason

        if isinstance(crop_or_reason, RejectionReason):
            self.result.counts[crop_or_reason.value] = self.result.counts.get(crop_or_reason.value, 0) + 1
            return
        scratch_path = create_scratch_path(self.scratch_directory)
        write_face_crop(scratch_path, crop_or_reason)
        self.scratch_paths.append(scratch_path)
        self.result.files.append(ExtractedFile(".jpg", time, time))


@dataclass(frozen=True)
class FaceExtractor:
    """The `SegmentExtractor` of `extract-faces`. It imports each decoder only when an input needs it."""

    detector: LazyModel
    settings: SamplingSettings
    container_cache: ContainerCache = field(default_factory=ContainerCache)

    def __call__(self, task: ExtractionTask, scratch_directory: Path) -> ExtractorOutput:
        writer = _CropWriter(scratch_directory)
        if is_image(task.path):
            writer.add_sample(self._extract_from_image(task.path))
        else:
            self._extract_from_video(task, writer)
        return writer.result, writer.scratch_paths

    def _extract_from_image(self, path: str) -> ImageArray | RejectionReason:
        from mmid.media.image import read_image
        from mmid.vision.face_selection import is_aligned_crop, select_face_crop

        image, has_crop_marker = read_image(path)
        if is_aligned_crop(image, has_crop_marker):
            return image
        return select_face_crop(
            self.detector.get(), image, self.settings.selection, min_face_pixels=self.settings.min_face_pixels
        )

    def _extract_from_video(self, task: ExtractionTask, writer: _CropWriter) -> None:
        from mmid.media.recording import open_recording
        from mmid.vision.tracking import FaceTracker, sample_faces

        settings = self.settings
        tracker = FaceTracker(
            self.detector.get(),
            settings.selection,
            settings.min_face_pixels,
            allow_edge_faces=settings.allow_edge_faces,
        )
        with open_recording(task.path, self.container_cache) as recording:
            interval = recording.clamp_interval(task.interval)
            step_seconds = settings.step_seconds
            duration = min(interval.end, recording.duration) - interval.start
            if settings.max_crop_count and duration < math.inf:
                step_seconds = max(step_seconds, duration / settings.max_crop_count)
            for time, crop_or_reason in sample_faces(recording, tracker, interval, step_seconds):
                writer.add_sample(crop_or_reason, time)
                if len(writer.scratch_paths) == settings.max_crop_count:
                    break
            writer.result.read_error = recording.get_read_error(interval, is_continuation=task.is_continuation)


def _split_into_chunks(step_seconds: float, task: ExtractionTask) -> list[ExtractionTask]:
    """Split at step boundaries about every `EXTRACTION_CHUNK_SECONDS`, if the container supports exact seeks."""
    from mmid.media.recording import open_recording

    with open_recording(task.path) as recording:
        duration = recording.clamp_interval(task.interval).duration
        if not recording.has_frame_index or duration == math.inf:
            return [task]
    start = task.interval.start
    step_count = math.ceil(duration / step_seconds)
    chunk_count = min(step_count, round(duration / EXTRACTION_CHUNK_SECONDS))
    boundaries = [round(start + step_count * index // chunk_count * step_seconds, 6) for index in range(1, chunk_count)]
    return [
        ExtractionTask(task.path, chunk, is_continuation=chunk.start > start)
        for chunk in task.interval.split_at(boundaries)
    ]
