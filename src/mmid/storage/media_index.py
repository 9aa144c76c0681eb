"""Stored fingerprints of an output directory's inputs, by which a deleted recording is still identified."""

import os
from pathlib import Path

from mmid.manifest.hashing import compute_fingerprint
from mmid.manifest.segment import Segment
from mmid.storage.state_database import Section, StateDatabase


class MediaIndex:
    def __init__(self, output_root: Path, state: StateDatabase) -> None:
        self._output_root = output_root
        self._state = state
        self._stored_entries: dict[str, tuple[str, int]] = {
            key: (fingerprint, size) for key, (fingerprint, size) in state.read_section(Section.MEDIA).items()
        }
        self._changed_entries: dict[str, tuple[str, int]] = {}
        self._fingerprints: dict[tuple[str, str], str] = {}

    def get_fingerprint(self, segment: Segment) -> str:
        """Return the fingerprint of the segment's file. Raises `ItemError` if it is neither readable nor known."""
        key = segment.path, segment.sha256
        if key not in self._fingerprints:
            self._fingerprints[key] = self._lookup_fingerprint(*key)
        return self._fingerprints[key]

    def save(self) -> None:
        self._state.update(Section.MEDIA, self._changed_entries)

    def _lookup_fingerprint(self, path: str, sha256: str) -> str:
        # Both the relative and the absolute path, since the file may or may not move with the output directory.
        keys = [sha256] if sha256 else [os.path.relpath(path, self._output_root), path]
        stored_entry = next((self._stored_entries[key] for key in keys if key in self._stored_entries), None)
        # A `sha256` cell avoids reading the file, unless the size shows that it was incomplete last time.
        if stored_entry and (not os.path.exists(path) or (sha256 and stored_entry[1] == os.path.getsize(path))):
            entry = stored_entry
        else:
            entry = compute_fingerprint(path), os.path.getsize(path)
        self._changed_entries |= {key: entry for key in keys if self._stored_entries.get(key) != entry}
        return entry[0]
