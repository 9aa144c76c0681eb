"""The value that every command returns. Its field names are public."""

from dataclasses import dataclass, field

from mmid.manifest.table import Row, Table


@dataclass(frozen=True)
class Failure:
    row: Row
    cause: str
    lasting: bool  # whether the same input would fail again
    new: bool  # false for a lasting failure that an earlier run reported


@dataclass(frozen=True)
class Result:
    table: Table
    summary: str
    notes: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    missed_gate: str | None = None
