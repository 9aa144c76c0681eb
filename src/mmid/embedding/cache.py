"""On-disk cache of embeddings, shared by all commands: one SQLite database per model, keyed by content."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from mmid.errors import MmidError
from mmid.storage.files import get_cache_directory

if TYPE_CHECKING:  # `forget` deletes entries without numpy
    import numpy as np

CACHE_SUBDIRECTORY = "embeddings"
LOCK_TIMEOUT_SECONDS = 120
STORED_DTYPE, STORED_VALUE_BYTES = "<f4", 4
UNIT_NORM_TOLERANCE = 1e-5

QueryResult = TypeVar("QueryResult")


def get_photo_key(content_key: str, detector_name: str) -> str:
    """Return the cache key of an unaligned photo, whose embedding also depends on the detector that aligned it."""
    return f"{content_key}:{detector_name}"


class EmbeddingCache:
    """L2-normalized embeddings by key. Every entry can be recomputed, so a corrupt database is replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = self._connect()
        self._run_with_recovery(self._create_table)

    def get(self, key: str) -> np.ndarray | None:
        """Return the embedding, or None if it is missing or corrupt."""
        import numpy as np

        query = "SELECT vector FROM embedding WHERE content = ?"
        row = self._run_with_recovery(lambda: self._connection.execute(query, (key,)).fetchone())
        if not row or not isinstance(row[0], bytes):
            return None
        embedding = np.frombuffer(row[0], STORED_DTYPE, len(row[0]) // STORED_VALUE_BYTES)
        has_unit_norm = abs(np.vdot(embedding, embedding) - 1) < UNIT_NORM_TOLERANCE
        return embedding if has_unit_norm else None

    def put(self, embeddings: Mapping[str, np.ndarray]) -> None:
        rows = [(key, embedding.astype(STORED_DTYPE).tobytes()) for key, embedding in embeddings.items()]
        statement = "INSERT OR REPLACE INTO embedding VALUES (?, ?)"
        self._run_with_recovery(lambda: self._connection.executemany(statement, rows))
        self._connection.commit()

    def delete(self, content_keys: set[str], *, dry_run: bool) -> int:
        """Delete the entries of `content_keys`, including their photo keys, and return the number of entries."""
        rows = self._run_with_recovery(lambda: self._connection.execute("SELECT content FROM embedding").fetchall())
        matches = [(key,) for (key,) in rows if key in content_keys or key.rpartition(":")[0] in content_keys]
        if not dry_run:
            self._connection.execute("PRAGMA secure_delete = ON")
            self._connection.executemany("DELETE FROM embedding WHERE content = ?", matches)
            self._connection.commit()
        return len(matches)

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=LOCK_TIMEOUT_SECONDS)

    def _create_table(self) -> None:
        self._connection.execute("CREATE TABLE IF NOT EXISTS embedding (content TEXT PRIMARY KEY, vector BLOB)")

    def _run_with_recovery(self, run_query: Callable[[], QueryResult]) -> QueryResult:
        """Run a query. If the database is corrupt, replace it with an empty one and run the query again."""
        try:
            return run_query()
        except sqlite3.DatabaseError as error:
            primary_code = error.sqlite_errorcode & 0xFF
            if primary_code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        self._connection.close()
        self._path.unlink(missing_ok=True)
        self._connection = self._connect()
        self._create_table()
        return run_query()


@contextmanager
def open_embedding_cache(cache_name: str) -> Iterator[EmbeddingCache]:
    path = get_cache_directory(CACHE_SUBDIRECTORY) / f"{cache_name}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(EmbeddingCache(path)) as cache:
            yield cache
    except sqlite3.Error as error:
        raise MmidError(f"the embedding cache {path} failed: {error}; free disk space, or set MMID_CACHE") from None


def delete_embeddings(content_keys: set[str], *, dry_run: bool) -> int:
    """Delete the embeddings of `content_keys` from every model's cache, and return the number of entries."""
    if not content_keys:
        return 0
    entry_count = 0
    for path in sorted(get_cache_directory(CACHE_SUBDIRECTORY).glob("*.sqlite")):
        with open_embedding_cache(path.stem) as cache:
            entry_count += cache.delete(content_keys, dry_run=dry_run)
    return entry_count
