"""Dynamic batching of the inference requests of concurrent threads."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np


class _Request(NamedTuple):
    array: np.ndarray
    future: Future[list[np.ndarray]]


class DynamicBatcher:
    """Runs all pending inputs of one shape as one batch.

    Requests accumulate only while the device runs the previous batch, so no thread waits for a batch to fill.
    """

    def __init__(self, run_batch: Callable[[np.ndarray], list[np.ndarray]]) -> None:
        self._run_batch = run_batch
        self._device_lock = threading.Lock()
        self._queues: dict[tuple[int, ...], deque[_Request]] = {}

    def run(self, array: np.ndarray) -> list[np.ndarray]:
        """Run an input of shape (1, ...), and return its outputs, each of shape (1, row_count, column_count)."""
        request = _Request(array, Future())
        queue = self._queues.setdefault(array.shape, deque())
        queue.append(request)
        with self._device_lock:
            if not request.future.done():
                self._run_requests([queue.popleft() for _ in range(len(queue))])
        return request.future.result()

    def _run_requests(self, requests: list[_Request]) -> None:
        try:
            outputs = self._run_batch(np.concatenate([request.array for request in requests]))
            # YuNet's file flattens the batch axis into the rows of its outputs.
            outputs = [output.reshape(len(requests), 1, -1, output.shape[-1]) for output in outputs]
        except Exception as error:  # every waiting thread must receive the error
            for request in requests:
                request.future.set_exception(error)
            return
        for index, request in enumerate(requests):
            request.future.set_result([output[index] for output in outputs])
