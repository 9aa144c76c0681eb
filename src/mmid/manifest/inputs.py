"""Reading of a command's inputs (tables, directories, media files, stdin) into one manifest."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmid.errors import MmidError, UsageError
from mmid.manifest.csv_reader import SPLIT_ALIASES, decode_text, normalize_id, parse_manifest
from mmid.manifest.file_types import is_media
from mmid.manifest.segment import Manifest, Segment
from mmid.manifest.shards import find_missing_shards, read_shard
from mmid.manifest.table import Table, write_csv
from mmid.manifest.text import format_names

StrPath = str | os.PathLike[str]
Inputs = StrPath | Table | Sequence[StrPath | Table]

INDEX_FILE = "index.csv"
STATE_DIRECTORY = ".mmid"

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SPREADSHEET_SUFFIXES = (".xls", ".xlsx", ".ods")
_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir")


@dataclass(frozen=True)
class CommandInput:
    manifest: Manifest
    paths: list[Path]  # the files and directories that were named, which the output directory must not contain
    notes: list[str]
    has_directory_labels: bool  # whether some labels are directory names


def read_inputs(inputs: Inputs, exclude: StrPath | None = None) -> CommandInput:
    """Concatenate `inputs`, and drop the people in the exclude file. Every segment gets a unique `row_index`."""
    sources = [inputs] if isinstance(inputs, str | os.PathLike | Table) else list(inputs)
    if not sources:
        raise UsageError("no input: name a table, a directory or a media file, or pipe a table in")
    columns: dict[str, None] = {}
    segments: list[Segment] = []
    paths: list[Path] = []
    notes: list[str] = []
    for source in sources:
        if isinstance(source, Table):
            write_csv(source, buffer := io.StringIO())  # parsed back, so that it is validated like a file
            source_name = "the table"
            data = buffer.getvalue().encode()
            manifest = parse_manifest(data, source_name, Path.cwd(), first_row_index=len(segments))
        elif os.fspath(source) == "-":
            source_name = "standard input"
            data = sys.stdin.buffer.read() if sys.stdin else b""
            manifest = parse_manifest(data, source_name, Path.cwd(), is_piped=True, first_row_index=len(segments))
        else:
            source_name = os.fspath(source)
            manifest = _read_path(Path(source), len(segments), notes)
            paths.append(Path(source).resolve())
        if not manifest.segments and (isinstance(source, Table) or not read_shard(Path(source))):
            raise MmidError(f"{source_name} has no rows, so there is nothing to do")
        columns |= dict.fromkeys(manifest.columns)
        segments += manifest.segments
    if not segments:
        raise MmidError("the input has no rows, so there is nothing to do")
    if missing_shards := find_missing_shards(paths):
        notes.append(f"the input lacks the shards {format_names(missing_shards)}")
    has_directory_labels = any(path.is_dir() and not (path / INDEX_FILE).exists() for path in paths)
    return exclude_people(CommandInput(Manifest(list(columns), segments), paths, notes, has_directory_labels), exclude)


def exclude_people(command_input: CommandInput, exclude: StrPath | None) -> CommandInput:
    """Drop the segments whose person or signer is in the exclude file, and add a note that counts them."""
    if not (exclude_path := resolve_exclude_path(exclude)):
        return command_input
    excluded_people = read_excluded_people(exclude_path)
    manifest = command_input.manifest
    segments = [
        segment
        for segment in manifest.segments
        if segment.person not in excluded_people and segment.signer not in excluded_people
    ]
    if not segments:
        raise MmidError(f"{exclude_path} excludes everyone in the input")
    notes = list(command_input.notes)
    if excluded_count := len(manifest.segments) - len(segments):
        notes.append(f"rows excluded by {exclude_path}: {excluded_count}")
    return replace(command_input, manifest=manifest.with_segments(segments), notes=notes)


def resolve_exclude_path(exclude: StrPath | None) -> StrPath | None:
    return exclude or os.environ.get("MMID_EXCLUDE")


def read_excluded_people(exclude: StrPath | None) -> set[str]:
    """Return the IDs in the file `exclude` or, if that is `None`, in the file that `MMID_EXCLUDE` names."""
    path = resolve_exclude_path(exclude)
    lines = decode_text(Path(path).read_bytes(), str(path)).splitlines() if path else []
    return set(map(normalize_id, lines)) - {""}


def walk_files(directory: Path, ancestors: set[Path]) -> Iterator[Path]:
    """Yield files in sorted order, skipping hidden entries, output directories and symlink cycles."""
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        path = directory / entry.name
        if entry.name.startswith(".") or entry.name in _SYSTEM_DIRECTORIES:
            continue
        if not entry.is_dir():
            yield path
        elif not (path / STATE_DIRECTORY).exists() and path.resolve() not in ancestors:
            yield from walk_files(path, ancestors | {path.resolve()})


def _read_path(path: Path, first_row_index: int, notes: list[str]) -> Manifest:
    if not path.exists():
        raise MmidError(f"{path}: no such file or directory")
    if path.is_dir():
        if (path / INDEX_FILE).exists():
            return _read_path(path / INDEX_FILE, first_row_index, notes)
        if (path / STATE_DIRECTORY).exists():
            raise MmidError(
                f"{path} has no {INDEX_FILE}: it holds no items, or the command that writes it did not finish"
            )
        return _read_directory(path, first_row_index, notes)
    if not path.is_file():  # a shell's process substitution
        return parse_manifest(path.read_bytes(), str(path), Path.cwd(), is_piped=True, first_row_index=first_row_index)
    if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        raise MmidError(f"{path} is a spreadsheet; save it as CSV in UTF-8")
    directory = path.parent.resolve()
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return parse_manifest(path.read_bytes(), str(path), directory, first_row_index=first_row_index)
    return Manifest(["path"], [Segment(str(directory / path.name), row_index=first_row_index)])


def _read_directory(directory: Path, first_row_index: int, notes: list[str]) -> Manifest:
    """Read the layout `[<split>/]<person>/[<session>/]<file>`."""
    root = directory.resolve()
    labels_by_path: dict[Path, list[str]] = {}
    skipped_names = []
    for path in walk_files(root, {root}):
        if is_media(path.name):
            labels_by_path[path] = [normalize_id(part) for part in path.relative_to(root).parts[:-1]]
        else:
            skipped_names.append(path.name)
    if not labels_by_path:
        raise MmidError(f"{directory} holds neither {INDEX_FILE} nor any image, audio or video file")

    # Val and Dev are also personal names, so they are splits only beside a train or test directory.
    has_splits = any(
        len(labels) > 1 and labels[0].lower() in ("train", "training", "test", "testing")
        for labels in labels_by_path.values()
    )
    top_level_names = {labels[0].lower() for labels in labels_by_path.values() if labels}
    if has_splits and (other_names := top_level_names - SPLIT_ALIASES.keys()):
        raise MmidError(
            f"{directory} has both split directories and others, such as {min(other_names)}; "
            f"move those, or add an {INDEX_FILE}"
        )

    segments = []
    for row_index, (path, labels) in enumerate(labels_by_path.items(), first_row_index):
        split = SPLIT_ALIASES[labels.pop(0).lower()] if has_splits and labels else ""
        person, session, *_ = *labels, "", ""
        segments.append(Segment(str(path), person=person, session=session, split=split, row_index=row_index))
    if skipped_names:
        notes.append(f"files in {directory} skipped as not media: {len(skipped_names)}, such as {skipped_names[0]}")
    label_columns = ["person", "session"][: max(map(len, labels_by_path.values()))]
    return Manifest(["path", *label_columns, *(["split"] if has_splits else [])], segments)
