"""The interval type used for both seconds and sample indices."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar, cast

Position = TypeVar("Position", bound=float)


class Interval(NamedTuple, Generic[Position]):
    """Half-open range `[start, end)`: `Interval[float]` in seconds, `Interval[int]` in samples.

    An interval that extends to the end of its recording has `end == math.inf`.
    """

    start: Position
    end: Position

    @property
    def duration(self) -> Position:
        return cast(Position, self.end - self.start)

    def split_at(self, boundaries: Iterable[Position]) -> "list[Interval[Position]]":
        """Return the consecutive subintervals between increasing interior `boundaries`."""
        return [Interval(start, end) for start, end in pairwise([self.start, *boundaries, self.end])]
