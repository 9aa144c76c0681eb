"""Erasure of one person from an output directory, driven by the artifacts that its command declares."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from mmid.dataset.cleaning.reasons import format_misfiled_reason
from mmid.errors import ItemError
from mmid.evaluation.leakage import TrainingSample
from mmid.manifest.csv_reader import parse_manifest, parse_table
from mmid.manifest.file_types import is_media
from mmid.manifest.hashing import compute_fingerprint
from mmid.manifest.inputs import INDEX_FILE
from mmid.manifest.item import Item
from mmid.manifest.segment import Manifest, Segment
from mmid.manifest.table import Table
from mmid.storage.artifacts import (
    Artifact,
    GeneratedFiles,
    ItemTable,
    MarkedText,
    ModelDescription,
    PersonFiles,
    PersonTable,
    RecordingFiles,
)
from mmid.storage.file_names import RecordingKey, list_possible_file_stems, list_possible_names
from mmid.storage.incremental_extraction import parse_cache_key
from mmid.storage.model_directory import TRAINING_SAMPLES_KEY
from mmid.storage.output_directory import OutputDirectory
from mmid.storage.state_database import Section


@dataclass
class ErasurePlan:
    """What one output directory holds of `person`.

    Attributes:
        rewritten_files: The new content of each file that also holds other people.
        content_keys: Keys of the person's entries in the embedding cache.
        media_paths: Every image and recording that shows the person, here or elsewhere.
        misfiled_count: Items of other people that `clean` attributed to the person.
        is_trained_on_person: Whether the directory is a model that must be retrained.
    """

    output: OutputDirectory
    person: str
    removed_files: set[str] = field(default_factory=set)
    rewritten_files: dict[str, Manifest | Table | str] = field(default_factory=dict)
    content_keys: set[str] = field(default_factory=set)
    media_paths: set[str] = field(default_factory=set)
    misfiled_count: int = 0
    is_trained_on_person: bool = False


def plan_erasure(output: OutputDirectory, person: str) -> ErasurePlan:
    """Find everything of `person` in `output`, and change nothing."""
    plan = ErasurePlan(output, person)
    artifact_by_name = {name: artifact for name in output.files if (artifact := output.spec.find_artifact(name))}
    person_segments: list[Segment] = []
    other_paths: set[str] = set()  # of the other people in the index
    for name, artifact in artifact_by_name.items():
        if not isinstance(artifact, PersonTable | MarkedText | ModelDescription) or not (output.root / name).is_file():
            continue
        if isinstance(artifact, ItemTable):
            erased_segments, remaining_segments = _plan_item_table(plan, name)
            person_segments += [segment for segment in erased_segments if "://" not in segment.path]
            if name == INDEX_FILE:
                other_paths = {segment.path for segment in remaining_segments}
        elif isinstance(artifact, PersonTable):
            _plan_person_table(plan, name)
        elif isinstance(artifact, MarkedText):
            _plan_marked_text(plan, name, artifact)
        else:
            _plan_model(plan, name)

    person_files = _find_person_files(plan, artifact_by_name, person_segments)
    plan.removed_files = {name for name in person_files if os.path.join(output.root, name) not in other_paths}
    plan.media_paths = {path for segment in person_segments for path in (segment.source, segment.path) if path}
    removed_media = [Segment(str(output.root / name)) for name in plan.removed_files if is_media(name)]
    plan.content_keys |= _compute_content_keys(person_segments + removed_media)
    if INDEX_FILE in plan.rewritten_files:
        plan.removed_files |= _find_files_derived_from_index(artifact_by_name, person_segments)
    return plan


def execute_erasure(plan: ErasurePlan) -> None:
    """Files are removed before the rows that name them, so that a killed run leaves nothing that the next misses."""
    output = plan.output
    cache_keys = {parse_cache_key(record.tag) for name in plan.removed_files if (record := output.files[name])}
    output.remove_files(plan.removed_files)
    # Work that was relabelled to another person still has its files, and its video may be deleted.
    cache_keys -= {parse_cache_key(record.tag) for record in output.files.values() if record}
    output.state.update(Section.WORK, {}, remove=cache_keys)
    if output.spec.erase_state and plan.rewritten_files:
        output.spec.erase_state(output, plan.person)

    for name, content in plan.rewritten_files.items():
        if isinstance(content, str):
            output.stage_text(name, content)
        else:
            output.stage_table(name, content)
    if isinstance(index := plan.rewritten_files.get(INDEX_FILE), Manifest):
        artifacts = output.spec.artifacts
        for regenerate in {artifact.regenerate for artifact in artifacts if isinstance(artifact, GeneratedFiles)}:
            regenerate(output, index)
    output.publish_staged_files()
    if plan.removed_files or plan.rewritten_files:
        output.state.purge_free_pages()


def _plan_item_table(plan: ErasurePlan, name: str) -> tuple[list[Segment], list[Segment]]:
    """Plan the table's rewrite, and return the person's segments and everyone else's."""
    path = plan.output.root / name
    manifest = parse_manifest(path.read_bytes(), str(path), plan.output.root)
    erased_segments: list[Segment] = []
    remaining_segments: list[Segment] = []
    for segment in manifest.segments:
        is_erased = plan.person in (segment.person, segment.signer)
        (erased_segments if is_erased else remaining_segments).append(segment)
    misfiled_reason = format_misfiled_reason(plan.person)
    plan.misfiled_count += sum(segment.extra.get("reason") == misfiled_reason for segment in remaining_segments)
    if erased_segments:
        plan.rewritten_files[name] = manifest.with_segments(remaining_segments)
    return erased_segments, remaining_segments


def _plan_person_table(plan: ErasurePlan, name: str) -> None:
    path = plan.output.root / name
    table = parse_table(path.read_bytes(), str(path), plan.output.root, required_column=None)
    remaining_rows = [row for row in table.rows if plan.person not in (row.get("person"), row.get("signer"))]
    if len(remaining_rows) < len(table.rows):
        plan.rewritten_files[name] = Table(table.columns, remaining_rows)


def _plan_marked_text(plan: ErasurePlan, name: str, artifact: MarkedText) -> None:
    text, match_count = re.subn(artifact.build_pattern(plan.person), "", (plan.output.root / name).read_text("utf-8"))
    if match_count:
        plan.rewritten_files[name] = text


def _plan_model(plan: ErasurePlan, name: str) -> None:
    description = json.loads((plan.output.root / name).read_bytes())
    for sample in msgspec.convert(description[TRAINING_SAMPLES_KEY], list[TrainingSample]):
        if sample.person == plan.person:
            plan.is_trained_on_person = True
            plan.content_keys.add(sample.content_key)


def _find_person_files(plan: ErasurePlan, artifact_by_name: dict[str, Artifact], segments: list[Segment]) -> set[str]:
    """Return the files of the person's rows, and those that earlier runs left under this or another label."""
    output = plan.output
    safe_names = list_possible_names(plan.person)
    row_files = {os.path.relpath(segment.path, output.root).replace(os.sep, "/") for segment in segments}
    names = {
        name
        for name, artifact in artifact_by_name.items()
        if isinstance(artifact, PersonFiles)
        and (name in row_files or artifact.get_placeholder_value(name) in safe_names)
    }
    tags = {record.tag for name in names if (record := output.files[name])} - {""}
    return names | {name for name, record in output.files.items() if record and record.tag in tags}


def _find_files_derived_from_index(artifact_by_name: dict[str, Artifact], segments: list[Segment]) -> set[str]:
    """Return the generated files, and the per-recording files of the recordings that `segments` are in."""
    # The `speech` ID of a speaker turn starts with its recording's ID.
    recordings = {RecordingKey(segment.path, segment.speech) for segment in segments}
    recording_artifacts = {
        name: artifact for name, artifact in artifact_by_name.items() if isinstance(artifact, RecordingFiles)
    }
    stems = set().union(*map(list_possible_file_stems, recordings)) if recording_artifacts else set()
    names = {name for name, artifact in recording_artifacts.items() if artifact.get_placeholder_value(name) in stems}
    return names | {name for name, artifact in artifact_by_name.items() if isinstance(artifact, GeneratedFiles)}


def _compute_content_keys(segments: list[Segment]) -> set[str]:
    content_keys = set()
    fingerprints: dict[str, str] = {}
    for segment in segments:
        with suppress(ItemError):
            if segment.path not in fingerprints:
                fingerprints[segment.path] = compute_fingerprint(segment.path)
            content_keys.add(Item.from_segment(segment, fingerprints[segment.path]).content_key)
    return content_keys
