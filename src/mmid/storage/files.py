"""Temporary files, atomic writes and the user's cache directory."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def create_scratch_path(scratch_directory: Path, suffix: str = "") -> Path:
    """Return an unused path in `scratch_directory`."""
    return scratch_directory / f"{uuid.uuid4().hex}{suffix}"


def get_cache_directory(name: str) -> Path:
    return Path(os.environ.get("MMID_CACHE") or user_cache_path("mmid"), name)


@contextmanager
def write_atomically(target_path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `target_path` only if the block succeeds."""
    target_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target_path.parent, prefix=".draft-") as directory:
        temporary_path = Path(directory, target_path.name)
        yield temporary_path
        temporary_path.replace(target_path)
