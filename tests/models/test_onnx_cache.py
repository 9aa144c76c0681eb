import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mmid.models.onnx_cache import open_derived_session
from mmid.models.vad.silero import locate_silero_model


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch):
    monkeypatch.setenv("MMID_CACHE", "cache")


def test_model_is_written_once_across_threads_and_again_if_corrupt():
    written_paths = []

    def write_model(path):
        written_paths.append(shutil.copy(locate_silero_model(), path))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: open_derived_session("model.onnx", write_model, "cpu"), range(3)))
    assert len(written_paths) == 1
    Path("cache/models/model.onnx").write_bytes(b"truncated")
    open_derived_session("model.onnx", write_model, "cpu")
    assert len(written_paths) == 2


def test_interrupted_write_leaves_no_file():
    def write_model(path):
        path.write_bytes(b"partial")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_derived_session("model.onnx", write_model, "cpu")
    assert list(Path("cache/models").iterdir()) == []
