"""The callback through which long-running work reports progress to the command line."""

from collections.abc import Callable
from contextvars import ContextVar

# Called with a task label, the completed amount and the total amount (0 if unknown).
ProgressCallback = Callable[[str, int, int], None]

progress_callback: ContextVar[ProgressCallback] = ContextVar("progress_callback", default=lambda *_: None)
