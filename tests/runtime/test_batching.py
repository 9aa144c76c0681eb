import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from mmid.models.face_detection.yunet import write_dynamic_size_model
from mmid.runtime.batching import DynamicBatcher
from mmid.runtime.onnx_torch import TorchSession
from support.media import make_portrait
from support.shared_data import MODELS_DIRECTORY


class BarrierLock:
    """A lock that no thread can acquire until `thread_count` threads are waiting for it."""

    def __init__(self, thread_count):
        self._barrier = threading.Barrier(thread_count, timeout=60)
        self._lock = threading.Lock()

    def __enter__(self):
        self._barrier.wait()
        self._lock.acquire()

    def __exit__(self, *_exception_info):
        self._lock.release()


def submit_concurrently(run_batch, arrays):
    """Return one future per array. Every request is queued before the first batch runs."""
    batcher = DynamicBatcher(run_batch)
    batcher._device_lock = BarrierLock(len(arrays))
    with ThreadPoolExecutor(len(arrays)) as pool:
        return [pool.submit(batcher.run, array) for array in arrays]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_thread_receives_its_outputs_from_a_shared_yunet_batch(shared_data):
    write_dynamic_size_model(MODELS_DIRECTORY / "face_detection_yunet_2023mar.onnx", Path("yunet.onnx"))
    session = TorchSession(Path("yunet.onnx"), "cpu")
    images = [make_portrait(index)[:256].transpose(2, 0, 1)[None].astype(np.float32) for index in range(6)]
    images.append(images[0][..., :320])
    batch_sizes = []

    def run_batch(batch):
        batch_sizes.append(len(batch))
        return session.run(batch)

    futures = submit_concurrently(run_batch, images)
    assert sorted(batch_sizes) == [1, 6]
    for image, future in zip(images, futures, strict=True):
        for output, expected_output in zip(future.result(), session.run(image), strict=True):
            assert np.allclose(output, expected_output, atol=1e-3)


def test_error_reaches_every_thread_in_the_batch():
    def run_batch(batch):
        raise MemoryError

    futures = submit_concurrently(run_batch, [np.zeros((1, 2))] * 3)
    assert [type(future.exception()) for future in futures] == [MemoryError] * 3
