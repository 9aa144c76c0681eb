"""Hashes that depend on content alone, never on file names or modification times."""

import hashlib
import json
import os
import stat
from pathlib import Path

from mmid.errors import ItemError

DIGEST_LENGTH = 32  # hexadecimal digits
MAX_FULL_HASH_BYTES = 8 << 20
SAMPLED_BLOCK_BYTES = 64 << 10
SAMPLED_BLOCK_COUNT = 32


def compute_digest(*parts: object) -> str:
    """Hash JSON-serializable values. The result is stored, so `1` and `1.0` give different keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_fingerprint(path: str) -> str:
    """Return the SHA-256 prefix of a small file, or of a large file's size and evenly spaced blocks."""
    try:
        path.encode()
        file_status = os.stat(path)
        if not stat.S_ISREG(file_status.st_mode):
            raise ItemError("is not a file", code="not_a_file", is_permanent=False)
        with open(path, "rb") as file:
            if file_status.st_size <= MAX_FULL_HASH_BYTES:
                return hashlib.sha256(file.read()).hexdigest()[:DIGEST_LENGTH]
            hasher = hashlib.sha256(str(file_status.st_size).encode())
            for block_index in range(SAMPLED_BLOCK_COUNT):
                file.seek((file_status.st_size - SAMPLED_BLOCK_BYTES) * block_index // (SAMPLED_BLOCK_COUNT - 1))
                hasher.update(file.read(SAMPLED_BLOCK_BYTES))
            return hasher.hexdigest()[:DIGEST_LENGTH]
    except UnicodeEncodeError:
        raise ItemError("has a name that is not UTF-8; rename it", code="invalid_name", is_permanent=False) from None
    except OSError as error:
        raise ItemError.from_os_error(error) from None
