"""File names for IDs: readable where possible, and always valid and distinct on any file system."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mmid.manifest.hashing import compute_digest
from mmid.manifest.rttm import format_rttm_field
from mmid.manifest.segment import RECORDING_ID_PREFIX_LENGTH

MAX_NAME_BYTES = 100

_UNSAFE_CHARACTER = re.compile(r"[^\w .,()+-]|^[^\w(]|[ .]$")
# Windows device names, and the suffixes of the files that commands write beside per-person directories.
_RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|rttm|html)", re.IGNORECASE)


class RecordingKey(NamedTuple):
    path: str
    recording_id: str


class RecordingName(NamedTuple):
    """A recording's name in a command's output."""

    label: str  # inside files, such as RTTM
    file_stem: str  # of the files written per recording


def fold_case(name: str) -> str:
    """Return the form under which a case-insensitive file system compares `name`."""
    return unicodedata.normalize("NFD", name).casefold()


def make_safe_names(ids: Iterable[str]) -> dict[str, str]:
    """Map each ID to a path component. An ID that is unsafe or collides with another gets a hash suffix."""
    distinct_ids = set(ids)
    folded_counts = Counter(map(fold_case, distinct_ids))
    safe_names = {}
    for text in distinct_ids:
        is_safe = _sanitize(text) == text and folded_counts[fold_case(text)] == 1 and not _RESERVED_NAME.fullmatch(text)
        safe_names[text] = text if is_safe else _make_hashed_name(text)
    return safe_names


def list_possible_names(text: str) -> set[str]:
    """Return every name that `make_safe_names` can give the ID `text`, whatever the other IDs are."""
    return {make_safe_names([text])[text], _make_hashed_name(text)}


def get_recording_names(recordings: Iterable[RecordingKey]) -> dict[RecordingKey, RecordingName]:
    """Name each recording by its file's stem, followed by its ID if another recording has that stem."""
    candidates = {recording: _get_label_candidates(recording) for recording in set(recordings)}
    stem_counts = Counter(format_rttm_field(stem) for stem, _ in set(candidates.values()))
    labels = {
        recording: stem if stem_counts[format_rttm_field(stem)] == 1 else qualified_stem
        for recording, (stem, qualified_stem) in candidates.items()
    }
    file_stems = make_safe_names(labels.values())
    return {recording: RecordingName(label, file_stems[label]) for recording, label in labels.items()}


def list_possible_file_stems(recording: RecordingKey) -> set[str]:
    """Return every `file_stem` that `get_recording_names` can give `recording`."""
    return {name for label in _get_label_candidates(recording) for name in list_possible_names(label)}


def _get_label_candidates(recording: RecordingKey) -> tuple[str, str]:
    stem = Path(recording.path).stem
    return stem, f"{stem}~{recording.recording_id[:RECORDING_ID_PREFIX_LENGTH]}"


def _sanitize(text: str) -> str:
    return _UNSAFE_CHARACTER.sub("_", text).encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def _make_hashed_name(text: str) -> str:
    return f"{_sanitize(text).replace('.', '_')}~{compute_digest(text)[:8]}"
