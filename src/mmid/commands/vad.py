"""`mmid vad`: detect voice activity in each speech, and cut it into clips."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import (
    DeviceConfig,
    ExtractionConfig,
    InputsArgument,
    Option,
    OutputOption,
    VadModelOption,
    check_range,
)
from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.inputs import read_inputs
from mmid.manifest.interval import Interval
from mmid.manifest.rttm import format_rttm_line
from mmid.manifest.text import format_count
from mmid.manifest.timestamps import MAX_SECONDS
from mmid.media import SAMPLE_RATE
from mmid.models.lazy_model import LazyModel, preload_model
from mmid.models.registry import resolve_model
from mmid.models.vad.base import FRAME_SAMPLES
from mmid.runtime.cluster import use_scheduler
from mmid.runtime.devices import resolve_device
from mmid.speech.clips import pack_into_clips
from mmid.storage.artifacts import RTTM_FILE, SPEAKER_TURNS, OutputSpec
from mmid.storage.extraction_tasks import ExtractedFile, ExtractionResult, ExtractionTask, ExtractorOutput
from mmid.storage.file_names import RecordingKey, get_recording_names
from mmid.storage.files import create_scratch_path
from mmid.storage.incremental_extraction import EXTRACTION_ARTIFACTS, ExtractionJob, IncrementalExtraction
from mmid.storage.output_directory import open_output_directory
from mmid.storage.result import Result

if TYPE_CHECKING:
    from mmid.media.audio import Waveform
    from mmid.media.spool import AudioSpool

CACHE_VERSION = 1  # increment it when the same input gives different clips
OUTPUT_SPEC = OutputSpec("vad", (*EXTRACTION_ARTIFACTS, SPEAKER_TURNS))
MIN_CLIP_SECONDS = 0.25
BLOCK_SAMPLES = 256 * FRAME_SAMPLES

# Stored keys of `ExtractionResult.counts`.
REMAINDER_COUNT_KEY = "remainders"
REMAINDER_SECONDS_KEY = "remainder seconds"
NO_SPEECH_COUNT_KEY = "silent"


@dataclass(frozen=True)
class VadConfig(ExtractionConfig, DeviceConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    seconds: Annotated[float, Option("Clip duration; 0 writes one file without silence per row.")] = 3.0
    vad_model: VadModelOption = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seconds:
            check_range("--seconds, unless 0,", self.seconds, MIN_CLIP_SECONDS, MAX_SECONDS)


@define_command(VadConfig, OUTPUT_SPEC, group=CommandGroup.DATASET, example="mmid vad raw -o voices")
def vad(config: VadConfig) -> Result:
    """Remove the silence from each speech, and cut the rest into clips.

    The clips are 16 kHz mono WAV files of `seconds` each.
    """
    clip_samples = round(config.seconds * SAMPLE_RATE)
    model_spec = resolve_model("vad", config.vad_model)
    device = resolve_device(config.device, is_small_network=True)
    command_input = read_inputs(config.inputs, config.exclude)
    cache_settings = (CACHE_VERSION, model_spec.cache_id, clip_samples)

    def create_extractor() -> ClipExtractor:
        return ClipExtractor(preload_model(model_spec, device), clip_samples)

    with use_scheduler(config.scheduler), open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        extraction = IncrementalExtraction(
            output, cache_settings, prune=config.prune, retry=config.retry, shard=config.shard
        )
        extraction.run(command_input.manifest.segments, create_extractor, "detecting speech", config.jobs)
        counts = extraction.aggregate_counts()
        if counts[REMAINDER_COUNT_KEY]:
            output.notes.append(
                f"remainders shorter than {config.seconds:g} s dropped: {counts[REMAINDER_COUNT_KEY]:,.0f}, "
                f"{counts[REMAINDER_SECONDS_KEY]:,.1f} s in total"
            )
        if counts[NO_SPEECH_COUNT_KEY]:
            output.notes.append(f"rows with no speech: {counts[NO_SPEECH_COUNT_KEY]:,.0f}")
        output.stage_text(RTTM_FILE, _format_rttm(extraction.jobs))
        manifest = extraction.build_manifest(command_input.manifest, modality="voice", vad=model_spec.name)
        return extraction.finish(manifest, format_count(len(manifest.segments), "clip"))


@dataclass(frozen=True)
class ClipExtractor:
    """The `SegmentExtractor` of `vad`. It imports the decoders only when it is called."""

    model: LazyModel
    clip_samples: int

    def __call__(self, task: ExtractionTask, scratch_directory: Path) -> ExtractorOutput:
        from mmid.media.audio import read_audio, write_wav
        from mmid.media.recording import open_recording
        from mmid.media.spool import open_audio_spool
        from mmid.speech.vad import find_speech_intervals

        if is_image(task.path):
            raise ItemError("is an image, which has no audio stream", code="no_audio_stream")
        with open_recording(task.path) as recording, open_audio_spool(scratch_directory) as spool:
            interval = recording.clamp_interval(task.interval)
            model_input = _store_and_pad_blocks(read_audio(recording, interval), spool)
            probabilities = self.model.get().compute_speech_probabilities(model_input)
            speech_intervals = find_speech_intervals(probabilities, spool.sample_count)
            clips, remainder_samples = pack_into_clips(speech_intervals, self.clip_samples)
            scratch_paths = [create_scratch_path(scratch_directory) for _ in clips]
            for scratch_path, clip in zip(scratch_paths, clips, strict=True):
                write_wav(scratch_path, spool.read_intervals(clip))
            read_error = recording.get_read_error(interval)

        def to_seconds(sample_index: int) -> float:
            return round(interval.start + sample_index / SAMPLE_RATE, 6)

        result = ExtractionResult(
            files=[ExtractedFile(".wav", to_seconds(clip[0].start), to_seconds(clip[-1].end)) for clip in clips],
            counts={
                REMAINDER_COUNT_KEY: int(remainder_samples > 0),
                REMAINDER_SECONDS_KEY: remainder_samples / SAMPLE_RATE,
                NO_SPEECH_COUNT_KEY: int(not speech_intervals),
            },
            speech_intervals=[Interval(to_seconds(start), to_seconds(end)) for start, end in speech_intervals],
            read_error=read_error,
        )
        return result, scratch_paths


def _store_and_pad_blocks(blocks: Iterable[Waveform], spool: AudioSpool) -> Iterator[Waveform]:
    """Yield the audio padded to whole VAD frames, and keep it in `spool` until its speech intervals are known."""
    from mmid.media.audio import split_into_blocks
    from mmid.speech.vad import pad_to_whole_frames

    for block in split_into_blocks(blocks, BLOCK_SAMPLES):
        spool.append_block(block)
        yield pad_to_whole_frames(block)


def _format_rttm(jobs: list[ExtractionJob]) -> str:
    """List the speech intervals on the timelines of the source recordings."""
    recording_keys = [RecordingKey(job.segment.source, job.segment.source_id) for job in jobs]
    recording_names = get_recording_names(recording_keys)
    lines = []
    for job, recording_key in zip(jobs, recording_keys, strict=True):
        for start, end in job.result.speech_intervals:
            source_interval = Interval(job.to_source_time(start), job.to_source_time(end))
            lines.append(format_rttm_line(recording_names[recording_key].label, source_interval, job.segment.person))
    return "".join(lines)
