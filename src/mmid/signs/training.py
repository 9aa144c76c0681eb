"""One training run of a sign network, from initialization to scores."""

from dataclasses import dataclass

import numpy as np
import torch

from mmid.choices import NO_WEIGHTS
from mmid.models.torch_weights import load_state_dict, read_state_dict
from mmid.runtime.config import RuntimeConfig
from mmid.signs.network import SignNetwork, TimmEncoder
from mmid.signs.recipes import Recipe
from mmid.signs.scoring import RunScores, score_run
from mmid.signs.splits import Partition
from mmid.signs.task import SignTrainingTask
from mmid.training.history import TrainingHistory
from mmid.training.trainer import Checkpoint, open_torch_session, train_model


@dataclass(frozen=True)
class TrainedNetwork:
    """The state dict of a trained `SignNetwork`, with its history and scores."""

    tensors: dict[str, np.ndarray]
    history: TrainingHistory
    scores: RunScores


def train_sign_network(
    images: np.ndarray,
    partition: Partition,
    recipe: Recipe,
    *,
    initial_weights: str | None,
    seed: int,
    checkpoint: Checkpoint,
    runtime: RuntimeConfig,
) -> TrainedNetwork:
    """Train a network on the train split of `partition`, and score it on all three splits.

    Args:
        images: uint8, shape (sample_count, channel_count, input_pixels, input_pixels).
        partition: The labels and splits of `images`.
        recipe: The architecture and the hyperparameters.
        initial_weights: For a timm encoder: a weights file, `NO_WEIGHTS`, or None for its published weights.
        seed: Determines the initialization, the batch order and the augmentation.
        checkpoint: Where the trainer saves and resumes its progress.
        runtime: Its device must be resolved already.

    Raises:
        DivergenceError: The loss became non-finite.
    """
    with open_torch_session(runtime.jobs, seed):
        network = _initialize_network(recipe, len(partition.labels), initial_weights)
        task = SignTrainingTask(
            network,
            recipe,
            images=torch.from_numpy(images).to(runtime.device),
            sign_indices=torch.from_numpy(partition.sign_indices).to(runtime.device),
            signer_indices=torch.from_numpy(partition.signer_indices).to(runtime.device),
            train_indices=partition.train_indices,
        )
        history = train_model(
            task, partition.train_indices, partition.val_indices, recipe.training_config, seed, checkpoint
        )
        scored_indices = np.concatenate([partition.train_indices, partition.val_indices, partition.test_indices])
        logits = np.zeros((len(images), len(partition.labels)))
        logits[scored_indices] = network.predict(images[scored_indices])[0]
    tensors = {name: tensor.cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}
    return TrainedNetwork(tensors, history, score_run(partition, logits))


def _initialize_network(recipe: Recipe, sign_count: int, initial_weights: str | None) -> SignNetwork:
    network = SignNetwork(
        recipe.encoder, recipe.channel_count, recipe.input_pixels, sign_count, pretrained=not initial_weights
    )
    if initial_weights and initial_weights != NO_WEIGHTS and isinstance(network.encoder, TimmEncoder):
        load_state_dict(network.encoder.network, read_state_dict(initial_weights), initial_weights)
    return network
