"""Location, download and verification of weights files."""

import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmid.errors import MmidError
from mmid.models.registry import TASKS
from mmid.models.spec import HUGGING_FACE, ModelSpec, WeightsFile
from mmid.runtime.progress import progress_callback
from mmid.storage.files import get_cache_directory, write_atomically

MAX_DOWNLOAD_BYTES = 2 << 30
TIMEOUT_SECONDS = 30


class _DownloadError(Exception):
    """A download failed. The message is the cause alone."""


def get_model_cache_directory() -> Path:
    return get_cache_directory("models")


def find_weights(weights: WeightsFile) -> Path | None:
    """Return the local path of `weights`, from MMID_MODELS or else the cache, without verifying or downloading it."""
    if not weights.hub:
        return weights.local_path
    for directory in (os.environ.get("MMID_MODELS"), get_model_cache_directory()):
        if directory and Path(directory, weights.filename).is_file():
            return Path(directory, weights.filename)
    return None


def get_weights_path(spec: ModelSpec) -> Path:
    """Return the path of the model's verified weights, downloading them into the cache if needed.

    A corrupt file in the cache is downloaded again. A mismatched file elsewhere is the user's, and is an error.
    """
    weights = spec.weights
    assert weights
    cache_path = get_model_cache_directory() / weights.filename
    local_path = find_weights(weights)
    if local_path and weights.matches_checksum(local_path):
        return local_path
    if local_path and local_path != cache_path:
        raise MmidError(f"{local_path} is not the {spec.name} file: its SHA-256 should be {weights.sha256}")
    try:
        _download_weights(weights, cache_path)
    except _DownloadError as error:
        task = TASKS[spec.task]
        raise MmidError(
            f"cannot get the {spec.name} weights from {weights.url}: {error}. Run `mmid models pull` where the hub "
            f"can be reached, or put {weights.filename} in the directory that MMID_MODELS names, or use "
            f"`{task.flag} {task.offline_model}`, which needs no download but is much less accurate"
        ) from None
    return cache_path


def disable_hub_output() -> None:
    """Import huggingface_hub without progress bars, warnings or telemetry, which do not belong in a cron log."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub.utils.logging import set_verbosity

    set_verbosity(logging.ERROR)


def format_error_cause(error: BaseException) -> str:
    """Return the first line of the error's message, or its type if it has none."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def _download_weights(weights: WeightsFile, path: Path) -> None:
    download = _download_from_hugging_face if weights.hub == HUGGING_FACE else _download_over_http
    with write_atomically(path) as temporary_path:
        download(weights, temporary_path)
        if not weights.matches_checksum(temporary_path):
            raise _DownloadError("the download has the wrong SHA-256")


def _download_over_http(weights: WeightsFile, path: Path) -> None:
    import httpx

    report_progress = _create_progress_reporter(weights.filename)
    try:
        with httpx.stream("GET", weights.url, follow_redirects=True, timeout=TIMEOUT_SECONDS) as response:
            if not response.is_success:
                raise _DownloadError(_format_status(response))
            total_bytes = int(response.headers.get("content-length", 0))
            with path.open("wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    report_progress(file.tell(), total_bytes)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise _DownloadError(format_error_cause(error)) from None


def _download_from_hugging_face(weights: WeightsFile, path: Path) -> None:
    disable_hub_output()
    from huggingface_hub import hf_hub_download

    # With `local_dir`, no second copy goes to Hugging Face's cache, and its metadata is deleted with the directory.
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        try:
            downloaded_path = hf_hub_download(
                weights.repository,
                weights.filename,
                revision=weights.revision,
                endpoint=HUGGING_FACE.endpoint,  # the library itself reads HF_ENDPOINT only when it is imported
                local_dir=directory,
                force_download=True,  # fail at once if the hub is unreachable, instead of retrying
                token=False,  # the repositories are public, and a mirror must not receive the user's token
                etag_timeout=TIMEOUT_SECONDS,
                tqdm_class=_create_progress_bar_class(weights.filename),
            )
        except Exception as error:  # huggingface_hub and its HTTP client share no narrower base class
            raise _DownloadError(_describe_hub_error(error)) from None
        Path(downloaded_path).replace(path)


def _describe_hub_error(error: BaseException) -> str:
    """Return the HTTP status or the network error that huggingface_hub has wrapped in its own advice."""
    root_cause = error.__cause__ or error
    response = getattr(root_cause, "response", None)
    return format_error_cause(root_cause).rstrip(".") if response is None else _format_status(response)


def _format_status(response: Any) -> str:
    return f"HTTP {response.status_code} {response.reason_phrase}"


def _create_progress_reporter(filename: str) -> Callable[[int, int], None]:
    """Return a function of (received_bytes, total_bytes) that reports progress and enforces the size limit."""
    callback = progress_callback.get()  # read here, since huggingface_hub reports from other threads

    def report_progress(received_bytes: int, total_bytes: int) -> None:
        if received_bytes > MAX_DOWNLOAD_BYTES:
            raise _DownloadError(f"the response exceeds the limit of {MAX_DOWNLOAD_BYTES:,} bytes")
        callback(filename, received_bytes, total_bytes)

    return report_progress


def _create_progress_bar_class(filename: str) -> Any:
    """Return a tqdm class that draws nothing, and passes huggingface_hub's progress on to mmid's callback."""
    from huggingface_hub.utils.tqdm import tqdm

    report_progress = _create_progress_reporter(filename)

    class ProgressBar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
            self._received_bytes = 0

        def update(self, byte_count: int = 1) -> None:
            self._received_bytes += byte_count
            report_progress(self._received_bytes, self.total or 0)

    return ProgressBar
