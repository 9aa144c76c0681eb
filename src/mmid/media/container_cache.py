"""Per-thread cache of the last opened video container, since parsing a long video's index is slow."""

from __future__ import annotations

from threading import get_ident
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a run on images alone does not import PyAV
    from av.container import InputContainer


class ContainerCache:
    """Holds at most one open container per thread.

    Use it for video only: the noise that an audio decoder substitutes depends on what it decoded before.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[str, InputContainer]] = {}

    def pop(self, path: str) -> InputContainer | None:
        """Remove this thread's container and return it if it belongs to `path`; otherwise close it."""
        cached_path, container = self._entries.pop(get_ident(), (path, None))
        if container and cached_path != path:
            container.close()
            return None
        return container

    def put(self, path: str, container: InputContainer) -> None:
        self._entries[get_ident()] = path, container

    def __del__(self) -> None:
        for _, container in self._entries.values():
            container.close()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Unpickle as an empty cache, since open containers cannot be sent to a Dask worker."""
        return ContainerCache, ()
