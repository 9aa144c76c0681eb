"""A model that is loaded on first use, in this process or in a Dask worker."""

import threading
from dataclasses import replace
from functools import lru_cache
from typing import Any

from mmid.models.downloads import get_weights_path
from mmid.models.spec import ModelSpec, WeightsFile

_LOAD_LOCK = threading.Lock()


class LazyModel:
    """A thread-safe, picklable handle to the network of `spec` on `device`."""

    def __init__(self, spec: ModelSpec, device: str) -> None:
        self._spec = spec
        self._device = device
        self._network: Any = None

    def get(self) -> Any:
        """Return the network, loading it on the first call."""
        with _LOAD_LOCK:
            if self._network is None:
                self._network = self._spec.load(self._device)
        return self._network

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the located path of the weights: workers share the file system, but not MMID_MODELS or MMID_CACHE."""
        weights = self._spec.weights
        if self._network is not None and weights and weights.hub and not self._spec.finetuned_weights:
            directory = get_weights_path(self._spec).parent.resolve()
            local_weights = WeightsFile(weights.filename, weights.sha256, local_directory=str(directory))
            self._spec = replace(self._spec, weights=local_weights)
        return _get_worker_model, (self._spec, self._device)


@lru_cache(4)
def _get_worker_model(spec: ModelSpec, device: str) -> LazyModel:
    """Share one instance among a worker's tasks, so that it loads each network once."""
    return LazyModel(spec, device)


def preload_model(spec: ModelSpec, device: str) -> LazyModel:
    """Load the network now, so that missing weights cause one error before any work starts."""
    model = LazyModel(spec, device)
    model.get()
    return model
