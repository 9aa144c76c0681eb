"""Embedding of items. Each embedding is computed once and then served from the cache to every command."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mmid.embedding.array_embedder import ArrayEmbedder, Augmentation, normalize_item_output
from mmid.embedding.cache import EmbeddingCache, get_photo_key, open_embedding_cache
from mmid.embedding.inputs import read_audio_windows, read_face_crop
from mmid.errors import ItemError
from mmid.manifest.hashing import compute_digest
from mmid.manifest.inputs import StrPath
from mmid.manifest.item import Item
from mmid.manifest.segment import Manifest, SegmentFailure
from mmid.models.lazy_model import LazyModel
from mmid.models.registry import resolve_model
from mmid.models.spec import ModelSpec
from mmid.runtime.config import RuntimeConfig
from mmid.runtime.devices import resolve_device
from mmid.runtime.parallel import catch_item_error, get_worker_count, run_parallel

__all__ = ["Augmentation", "Embedder", "EmbeddingResult", "create_embedders"]

CACHE_VERSION = 2  # increment when a change to decoding or alignment changes the embeddings
MAX_BATCH_SIZE = 64  # items in a task, and audio windows in one call of the network


@dataclass(frozen=True)
class EmbeddingResult:
    """The items that were embedded, in input order, and the failures of the others."""

    items: list[Item]
    embeddings: np.ndarray  # L2-normalized float32, shape (len(items), dimension)
    failures: list[SegmentFailure]


class _CacheEntry(NamedTuple):
    key: str
    embedding: np.ndarray


@dataclass(frozen=True)
class Embedder:
    """Embeds the items of one modality."""

    model: ModelSpec
    detector: ModelSpec  # aligns photos that are not yet face crops
    runtime: RuntimeConfig
    augmentation: Augmentation | None = None

    @property
    def cache_name(self) -> str:
        if self.augmentation:
            return compute_digest(self.model.cache_id, CACHE_VERSION, self.augmentation.cache_id)
        return compute_digest(self.model.cache_id, CACHE_VERSION)

    def create_array_embedder(self) -> ArrayEmbedder:
        return ArrayEmbedder(self.model, self.runtime.device, self.augmentation)

    def create_detector(self) -> LazyModel:
        """The detector is loaded on first use, so aligned crops need neither it nor its download."""
        return LazyModel(self.detector, resolve_device(self.runtime.device, is_small_network=True))

    def create_input_reader(self) -> Callable[[Item], np.ndarray]:
        """Return a function that reads an item's network input: its aligned crop, or its first audio window."""
        if self.model.task == "voice":
            return lambda item: next(read_audio_windows(item))
        detector = self.create_detector()
        return lambda item: read_face_crop(item, detector)[0]

    def embed_items(self, items: Sequence[Item]) -> EmbeddingResult:
        """Embed the items of the model's modality, and ignore the others."""
        items = [item for item in items if item.modality == self.model.task]
        results = self._embed_distinct_items({item.content_key: item for item in items})
        embedded_items, embeddings, failures = [], [], []
        for item in items:
            result = results[item.content_key]
            if isinstance(result, ItemError):
                failures.append(SegmentFailure(item.segment, result))
            else:
                embedded_items.append(item)
                embeddings.append(result)
        return EmbeddingResult(embedded_items, np.array(embeddings, np.float32), failures)

    def _embed_distinct_items(self, items: dict[str, Item]) -> dict[str, np.ndarray | ItemError]:
        """Map each content key to its embedding or error. New embeddings are cached as each task finishes."""
        array_embedder = self.create_array_embedder()
        results: dict[str, np.ndarray | ItemError] = {}
        with open_embedding_cache(self.cache_name) as cache:
            uncached_items = []
            for content_key, item in items.items():
                embedding = self._get_cached_embedding(cache, content_key)
                if embedding is None:
                    uncached_items.append(item)
                else:
                    results[content_key] = embedding
            for task, entries in self._compute_entries(array_embedder, uncached_items):
                for item, entry in zip(task, entries, strict=True):
                    results[item.content_key] = entry if isinstance(entry, ItemError) else entry.embedding
                cache.put({entry.key: entry.embedding for entry in entries if isinstance(entry, _CacheEntry)})
        return results

    def _get_cached_embedding(self, cache: EmbeddingCache, content_key: str) -> np.ndarray | None:
        embedding = cache.get(content_key)
        return cache.get(get_photo_key(content_key, self.detector.name)) if embedding is None else embedding

    def _compute_entries(
        self, array_embedder: ArrayEmbedder, items: list[Item]
    ) -> Iterator[tuple[list[Item], list[_CacheEntry | ItemError]]]:
        if not items:
            return
        array_embedder.load()
        if self.model.task == "face":
            embed_task = partial(_embed_faces, array_embedder, self.create_detector(), self.detector.name)
        else:
            embed_task = partial(_embed_voices, array_embedder)
            # Clips of similar length batch efficiently. File size approximates the length of a whole file.
            items = sorted(items, key=lambda item: (item.interval.duration, os.path.getsize(item.path)))
        tasks = _split_into_tasks(items, get_worker_count(self.runtime.jobs))
        yield from run_parallel(
            embed_task, tasks, f"embedding {self.model.task}s", self.runtime.jobs, len, is_picklable=True
        )


def create_embedders(
    manifest: Manifest,
    face_model: StrPath | None,
    voice_model: str | None,
    detector: str | None,
    runtime: RuntimeConfig,
) -> list[Embedder]:
    """Create an embedder for each modality in `manifest`, faces first."""
    modalities = {segment.modality for segment in manifest.segments}
    detector_spec = resolve_model("detect", detector)
    return [
        Embedder(resolve_model(modality, model_name), detector_spec, runtime)
        for modality, model_name in (("face", face_model), ("voice", voice_model))
        if modality in modalities
    ]


def _split_into_tasks(items: list[Item], worker_count: int) -> list[list[Item]]:
    """Make equal tasks, the same number for each worker, so that the workers finish together."""
    tasks_per_worker = math.ceil(len(items) / (worker_count * MAX_BATCH_SIZE))
    task_size = math.ceil(len(items) / (worker_count * tasks_per_worker))
    return [items[offset : offset + task_size] for offset in range(0, len(items), task_size)]


def _create_entry(key: str, output: np.ndarray) -> _CacheEntry | ItemError:
    embedding = catch_item_error(normalize_item_output, output)
    return embedding if isinstance(embedding, ItemError) else _CacheEntry(key, embedding)


def _embed_faces(
    array_embedder: ArrayEmbedder, detector: LazyModel, detector_name: str, items: list[Item]
) -> list[_CacheEntry | ItemError]:
    read_results = [catch_item_error(partial(read_face_crop, detector=detector), item) for item in items]
    crops = [result[0] for result in read_results if not isinstance(result, ItemError)]
    outputs = iter(array_embedder.compute_outputs(crops) if crops else ())
    entries: list[_CacheEntry | ItemError] = []
    for item, result in zip(items, read_results, strict=True):
        if isinstance(result, ItemError):
            entries.append(result)
            continue
        _, used_detector = result
        key = get_photo_key(item.content_key, detector_name) if used_detector else item.content_key
        entries.append(_create_entry(key, next(outputs)))
    return entries


def _embed_voices(array_embedder: ArrayEmbedder, items: list[Item]) -> list[_CacheEntry | ItemError]:
    """Pool each item's windows, weighted by their lengths. A batch may hold the windows of several items."""
    output_sums: dict[int, np.ndarray] = {}
    errors: dict[int, ItemError] = {}
    batch: list[tuple[int, np.ndarray]] = []  # item index and window

    def flush_batch() -> None:
        outputs = array_embedder.compute_outputs([window for _, window in batch])
        for (item_index, window), output in zip(batch, outputs, strict=True):
            output_sums[item_index] = output_sums.get(item_index, 0) + output * len(window)
        batch.clear()

    for index, item in enumerate(items):
        try:
            for window in read_audio_windows(item):
                batch.append((index, window))
                if len(batch) >= MAX_BATCH_SIZE:
                    flush_batch()
        except ItemError as error:
            errors[index] = error
    if batch:
        flush_batch()
    return [
        errors.get(index) or _create_entry(item.content_key, output_sums[index]) for index, item in enumerate(items)
    ]
