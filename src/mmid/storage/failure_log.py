"""The item failures of a run, and the permanent failures that earlier runs reported."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mmid.errors import ItemError, MmidError
from mmid.manifest.csv_reader import parse_table
from mmid.manifest.hashing import compute_digest
from mmid.manifest.segment import NO_ROW_INDEX, Segment
from mmid.manifest.table import Table
from mmid.storage.artifacts import ERRORS_FILE
from mmid.storage.result import Failure
from mmid.storage.state_database import Section, StateDatabase

_COLUMNS = ["path", "person", "signer", "session", "speech", "start", "end", "fault", "error"]
_PERMANENT, _TRANSIENT = "lasting", "passing"  # values of the `fault` column
_SEGMENT_KEY_PREFIX = "segment:"


class FailureLog:
    """Collects failures. A permanent failure counts as new in one run only, so that cron alerts once."""

    def __init__(self, output_root: Path, state: StateDatabase) -> None:
        self._output_root = output_root
        self._state = state
        self.stored_messages: dict[str, str] = state.read_section(Section.FAILURES)  # by key, from the last run
        self._permanent_messages: dict[str, str] = {}
        self._failures: dict[int, Failure] = {}

    @property
    def failures(self) -> list[Failure]:
        return list(self._failures.values())

    def add(self, segment: Segment, error: ItemError, cache_key: str | None = None) -> None:
        """Record a failure, replacing an earlier one of the same row.

        Args:
            cache_key: Identifies the failed work. By default its path, interval and error code do.
        """
        key = cache_key or self._compute_key(segment, error)
        row = segment.to_row()
        was_reported = key in self.stored_messages or (
            not cache_key and (row["path"], row["start"], row["end"]) in self._message_keyed_failures
        )
        if error.is_permanent:
            self._permanent_messages[key] = str(error)
        slot = segment.row_index if segment.row_index != NO_ROW_INDEX else -1 - len(self._failures)
        is_new = not (error.is_permanent and was_reported)
        self._failures[slot] = Failure(row, str(error), error.is_permanent, is_new)

    def clear_stored(self) -> None:
        """Discard the failures of earlier runs, so that their work is retried."""
        self._state.update(Section.FAILURES, {}, remove=self.stored_messages)
        self.stored_messages = {}

    def save(self) -> None:
        self._state.update(Section.FAILURES, self._permanent_messages, remove=self.stored_messages)

    def to_table(self) -> Table:
        rows = [
            {**failure.row, "fault": _PERMANENT if failure.lasting else _TRANSIENT, "error": failure.cause}
            for failure in self._failures.values()
        ]
        return Table(_COLUMNS, rows)

    def _compute_key(self, segment: Segment, error: ItemError) -> str:
        location = segment.path if "://" in segment.path else os.path.relpath(segment.path, self._output_root)
        return _SEGMENT_KEY_PREFIX + compute_digest(location, segment.start, segment.end, error.code)

    @cached_property
    def _message_keyed_failures(self) -> set[tuple[str, str, str]]:
        """Path, start and end of the permanent failures that release 0.1.0 stored under a hash of their message.

        Those keys cannot be recomputed once a message is reworded, so the rows are read from `errors.csv`.
        """
        messages = {message for key, message in self.stored_messages.items() if not key.startswith(_SEGMENT_KEY_PREFIX)}
        path = self._output_root / ERRORS_FILE
        rows = []
        if messages:
            with suppress(MmidError, OSError):
                rows = parse_table(path.read_bytes(), str(path), self._output_root, required_column="path").rows
        return {(row["path"], row.get("start", ""), row.get("end", "")) for row in rows if row.get("error") in messages}
