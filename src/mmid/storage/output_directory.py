"""An output directory: one writer at a time, atomic file updates, and no deletion of files that it did not write."""

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from mmid.errors import ItemError, MmidError, TryLater
from mmid.manifest.inputs import INDEX_FILE, STATE_DIRECTORY, CommandInput, StrPath
from mmid.manifest.segment import Manifest, Segment, SegmentFailure
from mmid.manifest.table import Table, write_csv
from mmid.storage.artifacts import ERRORS_FILE, OutputSpec
from mmid.storage.failure_log import FailureLog
from mmid.storage.file_names import fold_case
from mmid.storage.files import create_scratch_path
from mmid.storage.result import Failure, Result
from mmid.storage.state_database import Section, StateDatabase

FORMAT_VERSION = 1

# Names within the state directory.
DATABASE_FILE = "ledger.sqlite"
PERSISTENT_DIRECTORY = "kept"
_SCRATCH_DIRECTORY = "scratch"
_MARKER_FILE = "folder.json"
_LOCK_FILE = "lock"


class StagedFile(NamedTuple):
    """A finished file in the scratch directory."""

    path: Path
    tag: str  # identifies the content, so that a later run can reuse the file


class FileRecord(NamedTuple):
    """What the state database knows of a file that was written completely."""

    tag: str
    size: int


class OutputDirectory:
    """Media files are installed as they are produced. Tables and reports are staged, and published by `finish`.

    Files are addressed by `name`, a relative path with forward slashes.

    Attributes:
        scratch_directory: Emptied before and after every run.
        persistent_directory: Holds partial work that a later run resumes. Its users create it.
        files: Every file that mmid wrote here. The record is `None` if the write was interrupted.
        notes: Messages for the user, which `finish` returns.
    """

    def __init__(self, root: Path, spec: OutputSpec, state: StateDatabase, notes: list[str]) -> None:
        self.root = root
        self.spec = spec
        self.state = state
        self.scratch_directory = root / STATE_DIRECTORY / _SCRATCH_DIRECTORY
        self.persistent_directory = root / STATE_DIRECTORY / PERSISTENT_DIRECTORY
        self.notes = list(notes)
        self.failure_log = FailureLog(root, state)
        self.files = {
            name: FileRecord(*entry) if entry else None for name, entry in state.read_section(Section.FILES).items()
        }
        self._referenced_names: set[str] = set()
        self._staged_files: dict[str, StagedFile] = {}

    @property
    def failures(self) -> list[Failure]:
        return self.failure_log.failures

    def add_failure(self, segment: Segment, error: ItemError, cache_key: str | None = None) -> None:
        self.failure_log.add(segment, error, cache_key)

    def add_failures(self, failures: Iterable[SegmentFailure]) -> None:
        for segment, error in failures:
            self.failure_log.add(segment, error)

    def has_file(self, name: str, tag: str) -> bool:
        """Whether the file that was installed at `name` with `tag` still exists with its recorded size."""
        try:
            return self.files.get(name) == (tag, os.path.getsize(os.path.join(self.root, name)))
        except OSError:
            return False

    def keep_file(self, name: str) -> None:
        """Protect an existing file from pruning."""
        self._referenced_names.add(name)

    def link_to_scratch(self, source_path: StrPath) -> Path:
        """Return a scratch file with the content of `source_path`: a hard link if possible, else a copy."""
        scratch_path = create_scratch_path(self.scratch_directory)
        try:
            os.link(os.path.realpath(source_path), scratch_path)
        except OSError:
            shutil.copyfile(source_path, scratch_path)
        return scratch_path

    def install_files(self, staged_files: Mapping[str, StagedFile]) -> None:
        """Move scratch files to their names now, in order."""
        for name in staged_files:
            if not self.spec.find_artifact(name):
                raise ValueError(f"`mmid {self.spec.command}` declares no artifact that matches {name!r}")
            if name not in self.files and (self.root / name).exists() and not self._is_case_variant(name):
                raise MmidError(f"{self.root / name} was not written by mmid; move it away or use another -o")
        # Registered before the move, so that after a kill a file is known to be mmid's but is not reused.
        self.state.update(Section.FILES, {name: [] for name in staged_files})
        records = {}
        for name, (scratch_path, tag) in staged_files.items():
            records[name] = FileRecord(tag, scratch_path.stat().st_size)
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            scratch_path.replace(self.root / name)
        self.state.update(Section.FILES, records)
        self.files.update(records)
        self._referenced_names.update(records)

    def stage_file(self, name: str, tag: str = "", source_path: StrPath | None = None) -> Path:
        """Return the scratch path that is published as `name`: a link to `source_path`, or a path to write."""
        if source_path:
            scratch_path = self.link_to_scratch(source_path)
        else:
            scratch_path = create_scratch_path(self.scratch_directory, Path(name).suffix)
        self._staged_files[name] = StagedFile(scratch_path, tag)
        return scratch_path

    def stage_text(self, name: str, text: str) -> Path:
        path = self.stage_file(name)
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
        return path

    def stage_table(self, name: str, table: Table | Manifest) -> None:
        with self.stage_file(name).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            write_csv(_convert_to_table(table), file, (self.root / name).parent)
            file.flush()
            os.fsync(file.fileno())

    def publish_staged_files(self) -> None:
        self.install_files(self._staged_files)

    def finish(self, table: Table | Manifest, summary: str, *, name: str = INDEX_FILE, prune: bool = True) -> Result:
        """Publish the staged files, `errors.csv` and last the main table.

        Args:
            name: File name of the main table.
            prune: Also remove the artifacts of earlier runs that this run neither wrote nor kept.
        """
        table = _convert_to_table(table)
        self.stage_table(ERRORS_FILE, self.failure_log.to_table())
        self.stage_table(name, table)
        self.publish_staged_files()
        if prune:
            self.remove_files(self.files.keys() - self._referenced_names)
        self.failure_log.save()
        return Result(table, summary, self.notes, self.failures)

    def remove_files(self, names: set[str]) -> None:
        # On a case-insensitive file system, an old name may be the same file as one in use.
        protected_names = set(map(fold_case, self._referenced_names)) if self._is_case_insensitive() else set()
        for name in names:
            path = self.root / name
            if fold_case(name) not in protected_names and path.parent.resolve().is_relative_to(self.root):
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    os.removedirs(path.parent)  # stops at the first directory that is not empty
        self.state.update(Section.FILES, {}, remove=names)
        self.files = {name: record for name, record in self.files.items() if name not in names}

    def remove_persistent_directory(self) -> None:
        shutil.rmtree(self.persistent_directory, ignore_errors=True)

    def _is_case_insensitive(self) -> bool:
        return (self.root / STATE_DIRECTORY.upper()).exists()

    def _is_case_variant(self, name: str) -> bool:
        """Whether the file system resolves `name` to a recorded file that is spelled in another case."""
        return self._is_case_insensitive() and fold_case(name) in map(fold_case, self.files)


@contextmanager
def open_output_directory(
    path: StrPath | None, spec: OutputSpec, command_input: CommandInput | None = None
) -> Iterator[OutputDirectory]:
    """Create and lock the directory `path` for one command. With `None`, use a temporary directory."""
    with ExitStack() as stack:
        if path is None:
            path = stack.enter_context(tempfile.TemporaryDirectory(prefix="mmid-"))
        root = Path(path).resolve()
        state_directory = root / STATE_DIRECTORY
        if command_input and _contains_input(root, command_input):
            raise MmidError(f"{path} holds this command's input, which is never changed; use another -o")
        if not state_directory.exists() and _has_visible_files(root):
            raise MmidError(f"{path} holds files that mmid did not write; give -o a new or empty directory")
        created_directory = None if state_directory.exists() else state_directory if root.exists() else root
        state_directory.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(state_directory / _LOCK_FILE, timeout=0))
        except Timeout:
            raise TryLater(f"another run is writing to {path}; try again when it ends") from None
        _register_command(Path(path), spec.command)
        try:
            with closing(StateDatabase(state_directory / DATABASE_FILE)) as state:
                output = OutputDirectory(root, spec, state, command_input.notes if command_input else [])
                shutil.rmtree(output.scratch_directory, ignore_errors=True)
                output.scratch_directory.mkdir()
                try:
                    yield output
                finally:
                    shutil.rmtree(output.scratch_directory, ignore_errors=True)
        except sqlite3.Error as error:
            raise MmidError(f"{state_directory / DATABASE_FILE}: {error}; free some space, or use a new -o") from None
        finally:
            # A first run that fails with nothing to resume leaves no directory behind.
            if created_directory and not (
                _has_visible_files(root) or (state_directory / PERSISTENT_DIRECTORY).exists()
            ):
                shutil.rmtree(created_directory, ignore_errors=True)


def read_command_name(path: Path) -> str:
    """Return the name of the command whose output directory is `path`."""
    marker_path = path / STATE_DIRECTORY / _MARKER_FILE
    try:
        marker = json.loads(marker_path.read_bytes())
        format_version, command = int(marker["format"]), str(marker["command"])
    except (ValueError, KeyError, TypeError):
        raise MmidError(f"{marker_path} is damaged; use a new -o") from None
    if format_version > FORMAT_VERSION:
        raise MmidError(f"{path} was written by a newer mmid; upgrade, or use another -o")
    return command


def _register_command(path: Path, command: str) -> None:
    """Mark a new directory as the output of `command`, and refuse the directory of another command."""
    marker_path = path / STATE_DIRECTORY / _MARKER_FILE
    if not marker_path.exists():
        temporary_path = marker_path.with_suffix(".draft")
        temporary_path.write_text(json.dumps({"format": FORMAT_VERSION, "command": command}))
        temporary_path.replace(marker_path)
    if (stored_command := read_command_name(path)) != command:
        raise MmidError(f"{path} holds the output of `mmid {stored_command}`; give `mmid {command}` its own -o")


def _convert_to_table(table: Table | Manifest) -> Table:
    return table.to_table() if isinstance(table, Manifest) else table


def _has_visible_files(directory: Path) -> bool:
    return directory.exists() and not all(name.startswith(".") for name in os.listdir(directory))


def _contains_input(root: Path, command_input: CommandInput) -> bool:
    prefix = f"{root}{os.sep}"
    return any(path.is_relative_to(root) for path in command_input.paths) or any(
        segment.path.startswith(prefix) for segment in command_input.manifest.segments
    )
