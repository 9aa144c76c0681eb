"""Downloads from each kind of hub, against the mock hub."""

import hashlib
from dataclasses import replace
from pathlib import Path

import pytest

from mmid.errors import MmidError
from mmid.models import downloads
from mmid.models.downloads import get_weights_path
from mmid.models.registry import MODELS
from mmid.runtime.progress import progress_callback

CONTENT = b"weights" * 100


@pytest.fixture(autouse=True)
def _disabled_telemetry(monkeypatch):
    """huggingface_hub makes extra requests if another test imported it before mmid could disable its telemetry."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)


@pytest.fixture(params=["sface", "campplus", "googlenet"], ids=["hugging_face", "modelscope", "torchvision"])
def spec(request, mock_hub, monkeypatch):
    """A model whose weights are CONTENT on the mock hub, with an empty cache."""
    monkeypatch.setenv("MMID_CACHE", "cache")
    spec = MODELS[request.param]
    mock_hub.files[spec.weights.filename] = CONTENT
    return replace(spec, weights=replace(spec.weights, sha256=hashlib.sha256(CONTENT).hexdigest()))


def test_download_uses_the_listed_url_and_reports_progress(spec, mock_hub):
    reports = []
    token = progress_callback.set(lambda *report: reports.append(report))
    try:
        path = get_weights_path(spec)
    finally:
        progress_callback.reset(token)
    assert path.read_bytes() == CONTENT
    assert list(Path("cache/models").iterdir()) == [path]
    assert {mock_hub.url + url_path for url_path in mock_hub.requested_paths} == {spec.weights.url}
    assert reports[-1] == (spec.weights.filename, len(CONTENT), len(CONTENT))


def test_oversized_download_is_discarded(spec, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_BYTES", 100)
    with pytest.raises(MmidError, match="exceeds the limit of 100 bytes"):
        get_weights_path(spec)
    assert list(Path("cache/models").iterdir()) == []


def test_http_error_names_the_status(spec, mock_hub):
    mock_hub.files.clear()
    with pytest.raises(MmidError, match=r"HTTP 403 Forbidden\. Run `mmid models pull`"):
        get_weights_path(spec)


def test_endpoint_variable_is_read_at_each_download(spec, mock_hub, monkeypatch):
    get_weights_path(spec).unlink()
    monkeypatch.setenv(spec.weights.hub.endpoint_variable, f"{mock_hub.url}/mirror/")
    get_weights_path(spec)
    assert mock_hub.requested_paths[-1].startswith("/mirror/")
