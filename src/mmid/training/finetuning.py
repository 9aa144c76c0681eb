"""Fine-tuning of a face or voice backbone with softmax cross-entropy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from mmid.embedding.embedder import Embedder
from mmid.errors import ItemError, MmidError
from mmid.manifest.hashing import compute_digest
from mmid.manifest.item import Item
from mmid.manifest.segment import SegmentFailure
from mmid.models.backbone import Backbone, to_float
from mmid.models.spec import ModelSpec, WeightsFile
from mmid.runtime.devices import resolve_device
from mmid.runtime.parallel import catch_item_error, run_parallel
from mmid.storage.files import create_scratch_path
from mmid.training.augmentation import augment_faces, augment_spectrograms
from mmid.training.checkpoint import Checkpoint
from mmid.training.finetuning_config import FROZEN, FinetuningConfig
from mmid.training.history import TrainingHistory
from mmid.training.trainer import TrainingTask, create_autocast, open_torch_session, train_model

VOICE_FRAME_COUNT = 250  # 2.5 s per training sample, as in Sandu (2020)
MAX_TIME_SHIFT_FRAMES = 50  # stored beyond those, for augmentation
FROZEN_STAGE_BATCH_SIZE = 16


@dataclass(frozen=True)
class FinetuningData:
    items: Sequence[Item]
    labels: np.ndarray  # class indices, shape (len(items),)
    is_train: np.ndarray  # shape (len(items),); the other items validate


@dataclass(frozen=True)
class FinetuningResult:
    backbone: ModelSpec  # with `finetuned_weights` in the scratch directory
    history: TrainingHistory | None  # None if the backbone was frozen
    failures: list[SegmentFailure]


class IdentificationTask(TrainingTask):
    """A backbone and a linear classifier. The inputs are memory-mapped, so memory does not grow with the data set.

    The attribute names `backbone` and `softmax` are the prefixes of a checkpoint's tensor names.
    """

    def __init__(
        self, backbone: Backbone, inputs: np.ndarray, labels: Tensor, *, augment: bool, scratch_directory: Path
    ) -> None:
        super().__init__()
        self.backbone = backbone.to(labels.device).eval()
        self.labels = labels
        self._inputs = inputs
        self._augment = augment
        self._has_cached_features = False
        self._stages = backbone.get_stages()
        if not augment:
            self._cache_frozen_features(scratch_directory)
        with torch.no_grad():
            dimension = self._run_stages(self._stages, torch.zeros(1, dtype=torch.long)).shape[1]
        self.softmax = nn.Linear(dimension, int(labels.max()) + 1, device=labels.device)

    def train(self, mode: bool = True) -> Self:
        """Keep frozen layers in eval mode, so that a frozen batch norm also keeps its running statistics."""
        super().train(mode)
        for layer in self.backbone.modules():
            parameters = list(layer.parameters(recurse=False))
            if parameters and _is_frozen(parameters):
                layer.eval()
        return self

    def forward(self, indices: Tensor) -> Tensor:
        logits: Tensor = self.softmax(self._run_stages(self._stages, indices))
        return logits

    def _cache_frozen_features(self, scratch_directory: Path) -> None:
        """Replace the inputs with the output of the leading frozen stages, which is the same in every epoch."""
        frozen_stages = list(takewhile(lambda stage: _is_frozen(stage.parameters()), self._stages))
        if not frozen_stages:
            return

        def iter_features() -> Iterator[np.ndarray]:
            for indices in torch.arange(len(self.labels)).split(FROZEN_STAGE_BATCH_SIZE):
                yield from self._run_stages(frozen_stages, indices).half().cpu().numpy()

        with torch.no_grad(), create_autocast(self.labels.device):
            self._inputs = _write_memory_map(iter_features(), scratch_directory)
        self._stages = self._stages[len(frozen_stages) :]
        self._has_cached_features = True

    def _run_stages(self, stages: list[nn.Module], indices: Tensor) -> Tensor:
        features = to_float(torch.from_numpy(self._inputs[indices.cpu().numpy()]).to(self.labels.device))
        if not self._has_cached_features:
            features = self.backbone.normalize_batch(self._transform_inputs(features))
        for stage in stages:
            features = stage(features)
        return features

    def _transform_inputs(self, batch: Tensor) -> Tensor:
        should_augment = self._augment and self.backbone.training
        if batch.dim() == 3:  # spectrograms
            return augment_spectrograms(batch, VOICE_FRAME_COUNT) if should_augment else batch[:, :, :VOICE_FRAME_COUNT]
        return augment_faces(batch) if should_augment else batch


def finetune_backbone(
    embedder: Embedder,
    config: FinetuningConfig,
    data: FinetuningData,
    *,
    run_key: str,
    checkpoint_path: Path,
    scratch_directory: Path,
) -> FinetuningResult:
    """Initialize the embedder's backbone, train it unless it is frozen, and save its weights as a scratch file.

    Raises:
        MmidError: Fewer than two train items are readable.
    """
    spec = embedder.model
    history = None
    failures: list[SegmentFailure] = []
    with open_torch_session(embedder.runtime.jobs, config.seed):
        backbone = spec.build_backbone(pretrained=config.initial_weights is None)
        if config.initial_weights_path:
            backbone.load_weights(config.initial_weights_path)
        if config.unfreeze != FROZEN:
            backbone.add_head()
            backbone.unfreeze(config.unfreeze, spec.name)
            inputs, item_indices, failures = _prepare_inputs(backbone, embedder, data, scratch_directory)
            labels = torch.from_numpy(data.labels[item_indices]).to(resolve_device(embedder.runtime.device))
            task = IdentificationTask(
                backbone, inputs, labels, augment=config.augment, scratch_directory=scratch_directory
            )
            is_train = data.is_train[item_indices]
            checkpoint = Checkpoint(checkpoint_path, compute_digest(run_key, item_indices))
            history = train_model(
                task, np.flatnonzero(is_train), np.flatnonzero(~is_train), config.training, config.seed, checkpoint
            )
    weights_path = create_scratch_path(scratch_directory, ".safetensors")
    state_dict = backbone.network.state_dict()
    weights_path.write_bytes(save({name: tensor.cpu().contiguous().clone() for name, tensor in state_dict.items()}))
    return FinetuningResult(replace(spec, finetuned_weights=WeightsFile.from_path(weights_path)), history, failures)


def _prepare_inputs(
    backbone: Backbone, embedder: Embedder, data: FinetuningData, scratch_directory: Path
) -> tuple[np.ndarray, list[int], list[SegmentFailure]]:
    """Return the memory-mapped network inputs of the readable items, those items' indices, and the failures."""
    read_input = embedder.create_input_reader()
    item_indices: list[int] = []
    failures: list[SegmentFailure] = []

    def prepare_item(item: Item) -> np.ndarray:
        array = backbone.prepare_input(read_input(item))
        if array.ndim == 3:  # an image
            return array
        # A short spectrogram is tiled to the full length.
        frame_indices = np.arange(VOICE_FRAME_COUNT + MAX_TIME_SHIFT_FRAMES) % array.shape[1]
        return array[:, frame_indices].astype(np.float16)

    def iter_inputs() -> Iterator[np.ndarray]:
        results = run_parallel(
            partial(catch_item_error, prepare_item), data.items, "reading", embedder.runtime.jobs, ordered=True
        )
        for index, (item, result) in enumerate(results):
            if isinstance(result, ItemError):
                failures.append(SegmentFailure(item.segment, result))
            else:
                item_indices.append(index)
                yield result
        if data.is_train[item_indices].sum() < 2:
            segment, error = failures[0]
            raise MmidError(f"fewer than 2 train items are usable; the first failure, {segment.path}, {error}")

    return _write_memory_map(iter_inputs(), scratch_directory), item_indices, failures


def _write_memory_map(arrays: Iterator[np.ndarray], scratch_directory: Path) -> np.ndarray:
    """Stack equally shaped arrays in a scratch file, and map it read-only.

    The file is not written through the map, because a full disk would then kill the process with SIGBUS.
    """
    path = create_scratch_path(scratch_directory)
    array_count = 0
    with path.open("wb") as file:
        for array in arrays:
            file.write(array.tobytes())
            array_count += 1
    return np.memmap(path, array.dtype, "r", shape=(array_count, *array.shape))


def _is_frozen(parameters: Iterable[nn.Parameter]) -> bool:
    return not any(parameter.requires_grad for parameter in parameters)
