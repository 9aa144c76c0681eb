"""Exception types. Each message states the cause and, where there is one, the remedy."""

from functools import partial
from typing import Any


class MmidError(Exception):
    """The command cannot continue."""


class UsageError(MmidError):
    """An option has an invalid value."""


class TryLater(MmidError):
    """A transient condition, such as a locked output directory, prevents the run."""


class ItemError(MmidError):
    """One item cannot be processed. The rest of the batch continues.

    Args:
        message: The cause, worded to follow the item's path.
        code: Stable snake_case name of the cause. Stored keys use it, so that `message` can be reworded.
        is_permanent: Whether the same input would fail again. A transient error is retried on the next run.
        url: The URL that failed, if it differs from the item's own.
    """

    def __init__(self, message: str, *, code: str, is_permanent: bool = True, url: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.is_permanent = is_permanent
        self.url = url

    def __reduce__(self) -> tuple[Any, ...]:
        """Pass the required keyword when a Dask worker's error is unpickled."""
        return partial(ItemError, code=self.code), self.args, self.__dict__

    @staticmethod
    def from_os_error(error: OSError) -> "ItemError":
        return ItemError(f"cannot be read: {error.strerror or error}", code="unreadable", is_permanent=False)
