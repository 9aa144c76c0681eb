import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from torch import nn

from mmid.choices import Optimizer
from mmid.models.training_config import TrainingConfig
from mmid.training import trainer
from mmid.training.checkpoint import Checkpoint
from mmid.training.trainer import DivergenceError, TrainingTask, compute_learning_rate, open_torch_session, train_model

CONFIG = TrainingConfig(epochs=6, batch_size=4, optimizer=Optimizer.ADAMW, learning_rate=0.05)
CHECKPOINT = Checkpoint(Path("checkpoint"), "run-key")
TRAIN_INDICES, VAL_INDICES = np.arange(9), np.arange(9, 13)


class SimulatedCrash(Exception):
    pass


class LinearTask(TrainingTask):
    """Two separable classes. Raises `SimulatedCrash` after `step_limit` training steps."""

    def __init__(self, step_limit=None, *, flip_val_labels=False):
        super().__init__()
        torch.manual_seed(0)
        self.labels = torch.arange(13) % 2
        self.features = torch.randn(13, 3) * 0.1 + 2 * self.labels[:, None] - 1
        if flip_val_labels:
            self.labels[9:] = 1 - self.labels[9:]
        self.layer = nn.Linear(3, 2)
        self.step_limit = step_limit
        self.batch_sizes = []

    def forward(self, indices):
        if self.training:
            if len(self.batch_sizes) == self.step_limit:
                raise SimulatedCrash
            self.batch_sizes.append(len(indices))
        return self.layer(self.features[indices])


def train_task(task, config=CONFIG, checkpoint=CHECKPOINT):
    with open_torch_session(jobs=1, seed=0):
        return train_model(task, TRAIN_INDICES, VAL_INDICES, config, 0, checkpoint)


@pytest.fixture(autouse=True)
def _checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_SECONDS", -1)


@pytest.mark.parametrize("optimizer", Optimizer)
def test_resumed_run_equals_an_uninterrupted_run(optimizer):
    config = replace(CONFIG, optimizer=optimizer)
    uninterrupted, resumed = LinearTask(), LinearTask()
    expected_history = train_task(uninterrupted, config, Checkpoint(Path("reference"), "run-key"))
    with pytest.raises(SimulatedCrash):
        train_task(LinearTask(step_limit=7), config)
    assert train_task(resumed, config) == expected_history
    assert len(resumed.batch_sizes) == 6
    assert torch.equal(resumed.layer.weight, uninterrupted.layer.weight)


def test_checkpoint_of_another_run_or_a_corrupt_one_is_ignored():
    expected_history = train_task(LinearTask())
    task = LinearTask()
    assert train_task(task, checkpoint=replace(CHECKPOINT, run_key="other-key")) == expected_history
    assert len(task.batch_sizes) == 12
    CHECKPOINT.path.write_bytes(b"corrupt")
    assert train_task(LinearTask()) == expected_history


def test_checkpoint_keeps_its_stored_names():
    history = train_task(LinearTask(), replace(CONFIG, epochs=1))
    with safe_open(CHECKPOINT.path, "pt") as file:
        tensor_names, metadata = set(file.keys()), file.metadata()
    assert tensor_names == {
        *(f"{prefix}/layer.{name}" for prefix in ("task", "best") for name in ("weight", "bias")),
        *(f"0/{index}/{name}" for index in (0, 1) for name in ("step", "exp_avg", "exp_avg_sq")),
    }
    assert metadata["key"] == "run-key"
    assert json.loads(metadata["progress"]) == {
        "rows": history.to_table().rows,
        "best_epoch": 0,
        "best_loss": pytest.approx(history.best_metrics.val_loss, abs=1e-6),
    }


def test_early_stopping_restores_the_best_weights():
    config = replace(CONFIG, learning_rate_decay=0.0, early_stopping_patience=2)
    stopped, one_epoch = LinearTask(flip_val_labels=True), LinearTask(flip_val_labels=True)
    history = train_task(stopped, config)
    assert (history.best_epoch, len(history.epochs)) == (1, 3)
    train_task(one_epoch, replace(config, epochs=1), Checkpoint(Path("reference"), "run-key"))
    assert torch.equal(stopped.layer.weight, one_epoch.layer.weight)


def test_last_batch_of_one_sample_is_dropped():
    task = LinearTask()
    train_task(task, replace(CONFIG, epochs=1))
    assert task.batch_sizes == [4, 4]


def test_non_finite_loss_raises_and_deletes_the_checkpoint():
    train_task(LinearTask(), replace(CONFIG, epochs=1))
    task = LinearTask()
    task.features[-1] = torch.nan
    with pytest.raises(DivergenceError, match="non-finite loss in epoch 2"):
        train_task(task)
    assert not CHECKPOINT.path.exists()


def test_learning_rate_follows_a_warmup_cosine_or_an_exponential_decay():
    cosine = replace(CONFIG, epochs=100, learning_rate=1.0)
    assert [compute_learning_rate(cosine, epoch) for epoch in (7.5, 15, 57.5, 100)] == pytest.approx([0.5, 1, 0.5, 0])
    exponential = replace(cosine, learning_rate_decay=0.5)
    assert [compute_learning_rate(exponential, epoch) for epoch in (0.9, 1.1, 2.5)] == [1, 0.5, 0.25]


def test_torch_session_restores_the_generator_and_the_thread_count():
    generator_state, thread_count = torch.get_rng_state(), torch.get_num_threads()
    with open_torch_session(jobs=1, seed=5):
        torch.rand(3)
    assert torch.equal(torch.get_rng_state(), generator_state)
    assert torch.get_num_threads() == thread_count
