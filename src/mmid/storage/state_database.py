"""The key-value store in which an output directory keeps its state between runs."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any


class Section(StrEnum):
    """Key spaces of the database. The values are stored."""

    FILES = "files"  # relative path -> [content tag, size in bytes], or [] while the file is being written
    WORK = "work"  # cache key -> result of finished work
    FAILURES = "faults"  # failure key -> message of a permanent error
    MEDIA = "media"  # input path or SHA-256 -> [fingerprint, size in bytes]
    # Written by `crawl`:
    CRAWL_REQUESTS = "leads"
    SITTINGS = "sittings"
    VIDEOS = "videos"
    DOWNLOADS = "downloads"


class StateDatabase:
    """JSON values by section and key. Each update is one transaction, so a kill leaves it complete or absent."""

    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(path)
        self._connection.execute(
            "CREATE TABLE IF NOT EXISTS entry (section, key, value, PRIMARY KEY (section, key)) WITHOUT ROWID"
        )

    def read_section(self, section: Section) -> dict[str, Any]:
        entries = self._connection.execute("SELECT key, value FROM entry WHERE section = ?", (section.value,))
        return {key: json.loads(value) for key, value in entries}

    def get(self, section: Section, key: str) -> Any:
        """Return the value, or `None` if the key is absent."""
        query = "SELECT value FROM entry WHERE section = ? AND key = ?"
        entry = self._connection.execute(query, (section.value, key)).fetchone()
        return entry and json.loads(entry[0])

    def update(self, section: Section, values: Mapping[str, Any], remove: Iterable[str] = ()) -> None:
        """Delete the keys in `remove`, then store `values`, which must be JSON-serializable."""
        section_name = section.value
        with self._connection:
            self._connection.executemany(
                "DELETE FROM entry WHERE section = ? AND key = ?", ((section_name, key) for key in remove)
            )
            self._connection.executemany(
                "INSERT OR REPLACE INTO entry VALUES (?, ?, ?)",
                ((section_name, key, json.dumps(value)) for key, value in values.items()),
            )

    def purge_free_pages(self) -> None:
        """Rewrite the file, so that deleted values leave no bytes behind."""
        self._connection.execute("VACUUM")

    def close(self) -> None:
        self._connection.close()
