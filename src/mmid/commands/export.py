"""`mmid export`: write a data set in another tool's format."""

import math
import os
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from mmid.choices import ExportFormat
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import load_items, require_usable
from mmid.commands.common.options import BatchConfig, InputsArgument, Option, OutputOption, SeedOption
from mmid.dataset.exporters import GENERATED_FILE_PATTERNS, ExportedItem, format_speaker_id, generate_format_files
from mmid.errors import ItemError, MmidError
from mmid.manifest.file_types import is_image
from mmid.manifest.grouping import index_sorted_labels
from mmid.manifest.inputs import read_inputs
from mmid.manifest.item import Item
from mmid.manifest.segment import Manifest, Segment
from mmid.manifest.text import format_count
from mmid.manifest.timestamps import MAX_SECONDS
from mmid.media.wav_header import is_canonical_wav, read_wav_duration
from mmid.runtime.parallel import catch_item_error, run_parallel
from mmid.storage.artifacts import INDEX_TABLE, GeneratedFiles, OutputSpec, PersonFiles
from mmid.storage.files import create_scratch_path
from mmid.storage.output_directory import OutputDirectory, StagedFile, open_output_directory
from mmid.storage.result import Result
from mmid.storage.state_database import Section

_SETTINGS_KEY = "export"  # in the state database: [format, seed]
_VOICE_ONLY_FORMATS = (ExportFormat.KALDI, ExportFormat.LHOTSE)


def _regenerate_format_files(output: OutputDirectory, manifest: Manifest) -> None:
    export_format, seed = output.state.get(Section.WORK, _SETTINGS_KEY)
    items = [ExportedItem.from_segment(segment) for segment in manifest.segments]
    _stage_format_files(ExportFormat(export_format), items, seed, output)


OUTPUT_SPEC = OutputSpec(
    "export",
    (
        PersonFiles("face/*"),
        PersonFiles("voice/*"),
        INDEX_TABLE,
        *(GeneratedFiles(f"**/{pattern}", _regenerate_format_files) for pattern in GENERATED_FILE_PATTERNS),
    ),
)


@dataclass(frozen=True)
class ExportConfig(BatchConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    format: Annotated[str, Option("Target format. trials is a VoxCeleb verification list.", choices=ExportFormat)]
    seed: SeedOption = 0


@define_command(
    ExportConfig, OUTPUT_SPEC, group=CommandGroup.DATASET, example="mmid export data --format kaldi -o kaldi"
)
def export(config: ExportConfig) -> Result:
    """Write a data set in another tool's format.

    Every item gets a file in `out`; voices become 16 kHz mono WAV.
    """
    export_format = ExportFormat(config.format)
    command_input = read_inputs(config.inputs, config.exclude)
    manifest = command_input.manifest
    segments = manifest.segments
    if export_format in _VOICE_ONLY_FORMATS:
        segments = [segment for segment in segments if segment.modality == "voice"]
    if not segments:
        raise MmidError(f"{export_format} holds voices, and the input has none")

    with open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        if face_count := len(manifest.segments) - len(segments):
            output.notes.append(f"faces skipped, as {export_format} holds voices: {face_count:,}")
        item_by_name = _install_media_files(load_items(segments, output, config.jobs), output, config.jobs)
        class_by_person = index_sorted_labels(item.person for item in item_by_name.values())
        exported_items = []
        for name, item in item_by_name.items():
            path = str(output.root / name)
            segment = _map_interval_to_source(item).replace(path=path, declared_modality=item.modality, sha256="")
            duration = read_wav_duration(path) if item.modality == "voice" else None
            exported_items.append(ExportedItem(segment, class_by_person[item.person], duration))
        _stage_format_files(export_format, exported_items, config.seed, output)
        output.state.update(Section.WORK, {_SETTINGS_KEY: [export_format.value, config.seed]})

        index = manifest.with_segments(
            [item.to_segment() for item in exported_items],
            add=["modality", "class", "seconds", "source", "source_id", "source_start", "source_end"],
            drop=["start", "end", "sha256"],
        )
        return output.finish(index, f"{format_count(len(exported_items), 'item')} for {export_format}")


def _install_media_files(items: list[Item], output: OutputDirectory, jobs: int | None) -> dict[str, Item]:
    """Give each item a file, reusing those of earlier runs. Returns the items that have one, by file name."""
    item_by_name = {_get_file_name(item): item for item in items}
    new_names = [name for name, item in item_by_name.items() if not output.has_file(name, item.id)]
    write_file = partial(catch_item_error, lambda name: _write_media_file(item_by_name[name], output))
    staged_files = {}
    for name, result in run_parallel(write_file, new_names, "exporting", jobs):
        if isinstance(result, ItemError):
            output.add_failure(item_by_name.pop(name).segment, result)
        else:
            staged_files[name] = StagedFile(result, item_by_name[name].id)
    require_usable(item_by_name, output)
    output.install_files(staged_files)
    for name in item_by_name:
        output.keep_file(name)
    return item_by_name


def _get_file_name(item: Item) -> str:
    suffix = os.path.splitext(item.file_name)[1].lower() if item.modality == "face" else ".wav"
    return f"{item.modality}/{format_speaker_id(item.person)}-{item.id}{suffix}"


def _write_media_file(item: Item, output: OutputDirectory) -> Path:
    """Return a scratch file with the item's content."""
    if item.modality == "face" and not is_image(item.path):
        raise ItemError("is a face in a video; `mmid extract-faces` writes those as images", code="face_in_video")
    if item.modality == "face" or (item.interval == (0, math.inf) and is_canonical_wav(item.path)):
        return output.link_to_scratch(item.path)
    from mmid.media.audio import read_audio, write_wav
    from mmid.media.recording import open_recording

    scratch_path = create_scratch_path(output.scratch_directory)
    with open_recording(item.path) as recording:
        interval = recording.clamp_interval(item.interval)
        sample_count = write_wav(scratch_path, read_audio(recording, interval))
        if read_error := recording.get_read_error(interval):
            raise ItemError(read_error, code="incomplete_media")
    if not sample_count:
        raise ItemError("has no audio samples", code="no_samples")
    return scratch_path


def _map_interval_to_source(item: Item) -> Segment:
    """Move `start` and `end` to the `source_` columns, since the exported file holds the interval alone."""
    segment = item.segment
    if segment.is_whole_file:
        return segment
    interval = item.get_locations()[-1].interval
    return segment.replace(
        start=None,
        end=None,
        source=segment.source or segment.path,
        source_id=item.recording_id,
        source_start=interval.start,
        source_end=min(interval.end, MAX_SECONDS),
    )


def _stage_format_files(
    export_format: ExportFormat, items: list[ExportedItem], seed: int, output: OutputDirectory
) -> None:
    for generated_file in generate_format_files(export_format, items, output.root, seed):
        with output.stage_file(generated_file.name).open("wb") as stream:
            generated_file.write(stream)
        if generated_file.note:
            output.notes.append(generated_file.note)
