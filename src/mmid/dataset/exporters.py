"""Exporters to other tools' formats. Each turns one split's items into files for the command to write."""

import gzip
import io
import json
import os
import random
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mmid.choices import ExportFormat
from mmid.errors import MmidError
from mmid.manifest.grouping import group_by
from mmid.manifest.hashing import compute_digest
from mmid.manifest.segment import Segment
from mmid.manifest.table import get_relative_path
from mmid.media import SAMPLE_RATE

TRIALS_PER_PERSON = 50  # target trials, and as many non-target trials
EXAMPLES_PER_SHARD = 1000

# The names of every file that an exporter generates, as globs within a split's directory.
GENERATED_FILE_PATTERNS = (
    *("wav.scp", "segments", "text", "reco2dur", "utt2spk", "spk2utt"),
    "*.jsonl.gz",
    "trials-*.txt",
    "shard-*.tar",
)
_METADATA_COLUMNS = ("person", "name", "session", "speech", "split", "source_id", "source_start", "source_end")


@dataclass(frozen=True)
class ExportedItem:
    """A face or voice whose file is in the export directory."""

    segment: Segment
    class_index: int
    duration: float | None  # seconds; a face has none

    @classmethod
    def from_segment(cls, segment: Segment) -> "ExportedItem":
        """Parse a row of an export's index."""
        seconds = segment.extra["seconds"]
        return cls(segment, int(segment.extra["class"]), float(seconds) if seconds else None)

    def to_segment(self) -> Segment:
        seconds = "" if self.duration is None else str(self.duration)
        return self.segment.with_extra(**{"class": str(self.class_index), "seconds": seconds})

    @property
    def id(self) -> str:
        return Path(self.segment.path).stem


class GeneratedFile(NamedTuple):
    name: str  # relative to the export directory
    write: Callable[[BinaryIO], object]  # streams the content, as a shard may not fit in memory
    note: str = ""  # for the user


_Exporter = Callable[[list[ExportedItem], str, Path, int], Iterator[GeneratedFile]]


def format_speaker_id(person: str) -> str:
    """Return one token whose characters all sort after the hyphen that joins it to an utterance ID, as Kaldi needs."""
    token = re.sub(r"[^A-Za-z0-9_]", "_", person)[:60]
    return token if token == person else f"{token}_{compute_digest(person)[:8]}"


def generate_format_files(
    export_format: ExportFormat, items: list[ExportedItem], export_root: Path, seed: int
) -> Iterator[GeneratedFile]:
    """Yield the format's files, in one directory per split."""
    for split, split_items in sorted(group_by(items, lambda item: item.segment.split).items()):
        sorted_items = sorted(split_items, key=lambda item: item.id)
        yield from _EXPORTERS[export_format](sorted_items, f"{split}/" if split else "", export_root, seed)


def _export_kaldi(items: list[ExportedItem], prefix: str, export_root: Path, seed: int) -> Iterator[GeneratedFile]:
    if re.search(r"[\n\r|]", str(export_root)):
        raise MmidError(f"{export_root} cannot be named in wav.scp; use an -o with no bar or line break in its path")
    items_by_speaker = group_by(items, lambda item: format_speaker_id(item.segment.person))
    lines_by_file = {
        "wav.scp": [f"{item.id} {item.segment.path}" for item in items],
        "segments": [f"{item.id} {item.id} 0 {item.duration}" for item in items],
        "text": [item.id for item in items],  # without words, as a speech's transcript is not a clip's
        "reco2dur": [f"{item.id} {item.duration}" for item in items],
        "utt2spk": [f"{item.id} {format_speaker_id(item.segment.person)}" for item in items],
        "spk2utt": [
            " ".join([speaker, *(item.id for item in items_by_speaker[speaker])])
            for speaker in sorted(items_by_speaker)
        ],
    }
    for name, lines in lines_by_file.items():
        yield GeneratedFile(prefix + name, partial(_write_lines, lines))


def _export_lhotse(items: list[ExportedItem], prefix: str, export_root: Path, seed: int) -> Iterator[GeneratedFile]:
    recordings = [
        {
            "id": item.id,
            "duration": item.duration,
            "sources": [{"type": "file", "channels": [0], "source": item.segment.path}],
            "sampling_rate": SAMPLE_RATE,
            "num_samples": round((item.duration or 0) * SAMPLE_RATE),
        }
        for item in items
    ]
    supervisions = [
        {
            "id": item.id,
            "duration": item.duration,
            "recording_id": item.id,
            "start": 0.0,
            "channel": 0,
            "speaker": item.segment.person,
            "custom": _get_metadata(item.segment),
        }
        for item in items
    ]
    for name, entries in (("recordings", recordings), ("supervisions", supervisions)):
        lines = map(json.dumps, entries)
        yield GeneratedFile(f"{prefix}{name}.jsonl.gz", partial(_write_lines, lines, compress=True))


def _export_trials(items: list[ExportedItem], prefix: str, export_root: Path, seed: int) -> Iterator[GeneratedFile]:
    segments_by_modality = group_by((item.segment for item in items), lambda segment: segment.modality)
    for modality, segments in segments_by_modality.items():
        lines = dict.fromkeys(
            f"{label} {get_relative_path(enrollment.path, export_root)} {get_relative_path(test.path, export_root)}"
            for label, enrollment, test in _sample_trials(segments, random.Random(seed))
        )
        note = "" if lines else f"no {prefix}{modality} trials: they need two people, and one with two sessions"
        yield GeneratedFile(f"{prefix}trials-{modality}.txt", partial(_write_lines, lines), note)


def _sample_trials(segments: list[Segment], rng: random.Random) -> Iterator[tuple[int, Segment, Segment]]:
    """Yield equally many target (1) and non-target (0) trials. A target trial always spans two sessions."""
    segments_by_person = list(group_by(segments, lambda segment: segment.person).values())
    person_count = len(segments_by_person)
    if person_count < 2:
        return
    for person_index, person_segments in enumerate(segments_by_person):
        candidates = rng.sample(person_segments, min(len(person_segments), 4 * TRIALS_PER_PERSON))
        target_pairs = [
            (enrollment, test)
            for enrollment, test in combinations(candidates, 2)
            if _get_session_id(enrollment) != _get_session_id(test)
        ]
        for enrollment, test in rng.sample(target_pairs, min(len(target_pairs), TRIALS_PER_PERSON)):
            impostor = rng.choice(segments_by_person[(person_index + rng.randrange(1, person_count)) % person_count])
            yield 1, enrollment, test
            yield 0, enrollment, impostor


def _export_webdataset(items: list[ExportedItem], prefix: str, export_root: Path, seed: int) -> Iterator[GeneratedFile]:
    """The face and voice of a pair are one example. Examples are shuffled, since readers stream them."""
    items_by_key = group_by(items, lambda item: compute_digest(seed, item.segment.person, item.segment.pair or item.id))
    keys = sorted(items_by_key)
    for shard_index, offset in enumerate(range(0, len(keys), EXAMPLES_PER_SHARD)):
        examples = {key: items_by_key[key] for key in keys[offset : offset + EXAMPLES_PER_SHARD]}
        yield GeneratedFile(f"{prefix}shard-{shard_index:06}.tar", partial(_write_shard, examples))


def _write_shard(items_by_key: dict[str, list[ExportedItem]], stream: BinaryIO) -> None:
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for key, items in items_by_key.items():
            for suffix, content in _read_example(items).items():
                member = tarfile.TarInfo(key + suffix)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _read_example(items: list[ExportedItem]) -> dict[str, bytes]:
    """Return the members of one WebDataset example, by suffix."""
    members = {os.path.splitext(item.segment.path)[1]: Path(item.segment.path).read_bytes() for item in items}
    members[".json"] = json.dumps(_get_metadata(items[0].segment)).encode()
    members[".cls"] = str(items[0].class_index).encode()
    return members


def _get_session_id(segment: Segment) -> str:
    return segment.session or segment.source_id or segment.path


def _get_metadata(segment: Segment) -> dict[str, str]:
    return {column: cell for column in _METADATA_COLUMNS if (cell := segment.get_cell(column))}


def _write_lines(lines: Iterable[str], stream: BinaryIO, *, compress: bool = False) -> None:
    content = "".join(f"{line}\n" for line in lines).encode()
    stream.write(gzip.compress(content, mtime=0) if compress else content)


_EXPORTERS: dict[ExportFormat, _Exporter] = {
    ExportFormat.KALDI: _export_kaldi,
    ExportFormat.LHOTSE: _export_lhotse,
    ExportFormat.TRIALS: _export_trials,
    ExportFormat.WEBDATASET: _export_webdataset,
}
