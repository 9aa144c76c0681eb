"""The cache of sign training runs, which lets `train-slr` skip finished runs after a rerun or a kill."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from mmid.choices import NO_WEIGHTS
from mmid.errors import MmidError
from mmid.manifest.hashing import compute_digest, compute_sha256
from mmid.runtime.config import RuntimeConfig
from mmid.signs.recipes import Recipe
from mmid.signs.scoring import RunScores
from mmid.signs.splits import Partition
from mmid.storage.files import create_scratch_path
from mmid.storage.model_directory import Tensors, read_model_directory
from mmid.storage.output_directory import OutputDirectory
from mmid.storage.state_database import Section
from mmid.training.history import TrainingHistory

CACHE_VERSION = 1  # increment it when the same settings would give a different model
CHECKPOINT_FILE = "checkpoint"


@dataclass(frozen=True)
class SignRun:
    """A finished run. `key` is the digest of everything that determines its result."""

    key: str
    partition: Partition
    recipe: Recipe
    seed: int
    scores: RunScores


class SignRunCache:
    """Trains each run at most once per output directory. torch is imported only on a cache miss.

    The scores and the history of a run are stored in the state database, and its weights in the persistent directory.

    Args:
        images: The preprocessed images that all runs share.
        initial_weights: The value of --weights.
        runtime: Its device must be resolved already.
    """

    def __init__(
        self, output: OutputDirectory, images: np.ndarray, initial_weights: str | None, runtime: RuntimeConfig
    ) -> None:
        self._output = output
        self._images = images
        self._initial_weights = initial_weights
        self._runtime = runtime
        if initial_weights and initial_weights != NO_WEIGHTS:
            weights_id = compute_sha256(Path(initial_weights))
        else:
            weights_id = str(initial_weights)  # "None" stands for the published weights
        images_sha256 = hashlib.sha256(images.tobytes()).hexdigest()
        self._inputs_key = compute_digest(CACHE_VERSION, images_sha256, weights_id, runtime.device)

    def get_or_train(self, partition: Partition, recipe: Recipe, seed: int) -> SignRun:
        key = compute_digest(self._inputs_key, partition.to_stored_dict(), recipe.to_stored_dict(), seed)
        if self._output.state.get(Section.WORK, key) is None:
            self._train_and_store(key, partition, recipe, seed)
        scores = RunScores.from_stored_dict(self._output.state.get(Section.WORK, key)["scores"])
        return SignRun(key, partition, recipe, seed, scores)

    def load_weights_and_history(self, run: SignRun) -> tuple[Tensors, TrainingHistory]:
        """Take the weights from the published model, else from the persistent directory, else retrain the run."""
        tensors = self._read_published_weights(run.key)
        if tensors is None:
            if not self._get_weights_path(run.key).exists():
                self._train_and_store(run.key, run.partition, run.recipe, run.seed)
            tensors = load_file(self._get_weights_path(run.key))
        entry = self._output.state.get(Section.WORK, run.key)
        return tensors, TrainingHistory.from_stored_dict(entry)

    def _read_published_weights(self, key: str) -> Tensors | None:
        with suppress(MmidError), read_model_directory(self._output.root) as (description, tensors):
            if description["run"] == key:
                return tensors
        return None

    def _get_weights_path(self, key: str) -> Path:
        return self._output.persistent_directory / f"{key}.safetensors"

    def _train_and_store(self, key: str, partition: Partition, recipe: Recipe, seed: int) -> None:
        from mmid.signs.training import train_sign_network
        from mmid.training.trainer import Checkpoint, DivergenceError

        output = self._output
        try:
            network = train_sign_network(
                self._images,
                partition,
                recipe,
                initial_weights=self._initial_weights,
                seed=seed,
                checkpoint=Checkpoint(output.persistent_directory / CHECKPOINT_FILE, key),
                runtime=self._runtime,
            )
        except DivergenceError as error:
            scores = RunScores(convergence_error=f"diverged: {error}", test_accuracy=0.0)
            output.state.update(Section.WORK, {key: {"scores": scores.to_stored_dict()}})
            return
        output.persistent_directory.mkdir(exist_ok=True)
        scratch_path = create_scratch_path(output.scratch_directory)
        scratch_path.write_bytes(save(network.tensors))
        scratch_path.replace(self._get_weights_path(key))
        entry = {"scores": network.scores.to_stored_dict(), **network.history.to_stored_dict()}
        output.state.update(Section.WORK, {key: entry})
