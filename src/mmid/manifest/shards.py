"""Partitioning of a manifest among independent runs, whose output directories are later read together."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmid.errors import UsageError
from mmid.manifest.hashing import compute_digest
from mmid.manifest.segment import Segment

SHARD_FILE = "shard.txt"


@dataclass(frozen=True)
class Shard:
    number: int  # from 1 to `count`
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Parse `I/N`. Shards 0 and N are the same, so that job arrays may count from either 0 or 1."""
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
        if not match or not int(match[1]) <= int(match[2]) > 0:
            raise UsageError(f"--shard must be I/N, such as 3/10, not {text!r}")
        return cls(int(match[1]) or int(match[2]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def __contains__(self, segment: Segment) -> bool:
        """Membership depends only on the file name and start time, so relabelling or moving files keeps it."""
        digest = compute_digest(os.path.basename(segment.path), segment.start or 0.0)
        return int(digest, 16) % self.count + 1 == self.number


def read_shard(input_path: Path) -> Shard | None:
    """Return the shard whose output is the directory `input_path`, or holds the table `input_path`."""
    shard_path = (input_path if input_path.is_dir() else input_path.parent) / SHARD_FILE
    return Shard.parse(shard_path.read_text()) if shard_path.is_file() else None


def find_missing_shards(input_paths: Iterable[Path]) -> list[str]:
    numbers_by_count = defaultdict(set)
    for shard in filter(None, map(read_shard, input_paths)):
        numbers_by_count[shard.count].add(shard.number)
    return [
        str(Shard(number, count))
        for count, numbers in numbers_by_count.items()
        for number in range(1, count + 1)
        if number not in numbers
    ]
