"""`mmid split`: cut recordings into one file per speech."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import ExtractionConfig, InputsArgument, Option, OutputOption
from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.inputs import read_inputs
from mmid.manifest.text import format_count
from mmid.media import SAMPLE_RATE
from mmid.runtime.cluster import use_scheduler
from mmid.storage.artifacts import OutputSpec
from mmid.storage.extraction_tasks import ExtractedFile, ExtractionResult, ExtractionTask, ExtractorOutput
from mmid.storage.files import create_scratch_path
from mmid.storage.incremental_extraction import EXTRACTION_ARTIFACTS, IncrementalExtraction
from mmid.storage.output_directory import open_output_directory
from mmid.storage.result import Result

CACHE_VERSION = 1  # increment it when the same input gives different files
OUTPUT_SPEC = OutputSpec("split", EXTRACTION_ARTIFACTS)


@dataclass(frozen=True)
class SplitConfig(ExtractionConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    audio_only: Annotated[bool, Option("Write 16 kHz mono WAV files.")] = False
    reencode: Annotated[bool, Option("Re-encode even where a stream copy is exact.")] = False


@define_command(SplitConfig, OUTPUT_SPEC, group=CommandGroup.DATASET, example="mmid split raw -o speeches")
def split(config: SplitConfig) -> Result:
    """Cut recordings into one file per speech. Later commands do not need this step.

    Each row becomes `<person>/<session>/<speech>.mp4`, or `.wav` if it has only audio.
    """
    command_input = read_inputs(config.inputs, config.exclude)
    extractor = SegmentCutter(config.audio_only, config.reencode)
    cache_settings = (CACHE_VERSION, config.audio_only, config.reencode)
    with use_scheduler(config.scheduler), open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        extraction = IncrementalExtraction(
            output, cache_settings, prune=config.prune, retry=config.retry, shard=config.shard, has_numbered_files=False
        )
        extraction.run(command_input.manifest.segments, lambda: extractor, "cutting speeches", config.jobs)
        manifest = extraction.build_manifest(command_input.manifest)
        return extraction.finish(manifest, format_count(len(manifest.segments), "speech", "speeches"))


@dataclass(frozen=True)
class SegmentCutter:
    """The `SegmentExtractor` of `split`. It imports the decoders only when it is called."""

    audio_only: bool
    reencode: bool

    def __call__(self, task: ExtractionTask, scratch_directory: Path) -> ExtractorOutput:
        from mmid.media.audio import read_audio, write_wav
        from mmid.media.cutting import cut_video
        from mmid.media.recording import open_recording

        if is_image(task.path):
            raise ItemError("is an image, which has no intervals to cut", code="not_a_recording")
        with open_recording(task.path) as recording:
            interval = recording.clamp_interval(task.interval)
            if self.audio_only or recording.video_stream is None:
                scratch_path = create_scratch_path(scratch_directory, ".wav")
                end = interval.start + write_wav(scratch_path, read_audio(recording, interval)) / SAMPLE_RATE
            else:
                scratch_path = create_scratch_path(scratch_directory, ".mp4")
                end = cut_video(recording, interval, scratch_path, reencode=self.reencode)
            read_error = recording.get_read_error(interval)
        if end <= interval.start:
            raise ItemError(read_error or "has no data between start and end", code="incomplete_media")
        file = ExtractedFile(scratch_path.suffix, interval.start, end)
        return ExtractionResult([file], read_error=read_error), [scratch_path]
