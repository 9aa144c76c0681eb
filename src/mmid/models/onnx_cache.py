"""ONNX files that mmid derives from published weights and keeps in the model cache."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mmid.errors import MmidError
from mmid.models.downloads import get_model_cache_directory
from mmid.runtime.onnx_session import OnnxSession
from mmid.storage.files import write_atomically

# torch's exporter keeps global state, and a second thread would only repeat the work.
_EXPORT_LOCK = threading.Lock()


def open_derived_session(filename: str, write_model: Callable[[Path], None], device: str) -> OnnxSession:
    """Open the cached ONNX file, first creating it with `write_model` if it is missing or corrupt.

    The file is cached because writing it imports onnx or torch, which takes seconds. Processes that share the cache
    may each write it, and the last rename wins.
    """
    path = get_model_cache_directory() / filename
    with _EXPORT_LOCK:
        with suppress(MmidError):
            return OnnxSession(path, device)
        with write_atomically(path) as temporary_path:
            write_model(temporary_path)
    return OnnxSession(path, device)
