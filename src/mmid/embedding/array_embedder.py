"""The path from input arrays to embeddings, shared by items and whole recordings."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mmid.embedding.vectors import l2_normalize
from mmid.errors import ItemError
from mmid.models.lazy_model import LazyModel
from mmid.models.spec import ModelSpec
from mmid.runtime.devices import resolve_device


class Augmentation(Protocol):
    """Transforms each face crop or audio window before it is embedded."""

    @property
    def cache_id(self) -> str:
        """Changes whenever the transform does."""

    def apply(self, array: np.ndarray, /) -> np.ndarray: ...


class ArrayEmbedder:
    """A face or voice model on its device, with optional augmentation. It can be pickled for a Dask worker."""

    def __init__(self, model: ModelSpec, device: str, augmentation: Augmentation | None = None) -> None:
        self._model = LazyModel(model, resolve_device(device))
        self._augmentation = augmentation

    def load(self) -> None:
        """Load the weights now, so that a missing file is one error before any worker starts."""
        self._model.get()

    def compute_outputs(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Run the network on face crops or audio windows.

        Returns:
            Unnormalized outputs, shape (len(arrays), dimension).
        """
        inputs = [self._augmentation.apply(array) for array in arrays] if self._augmentation else list(arrays)
        return np.asarray(self._model.get().embed(inputs))

    def embed(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Return L2-normalized float32 embeddings, shape (len(arrays), dimension). NaN outputs count as zero."""
        return l2_normalize(np.nan_to_num(self.compute_outputs(arrays)).astype(np.float32))


def normalize_item_output(output: np.ndarray) -> np.ndarray:
    """Turn one item's output, shape (dimension,), into its float32 embedding.

    Raises:
        ItemError: The output is zero or not finite. A recording tolerates such a window, but an item has no other.
    """
    if not 0 < np.linalg.norm(output) < np.inf:
        raise ItemError("has a zero or non-finite embedding", code="invalid_embedding")
    return np.asarray(l2_normalize(output), np.float32)
