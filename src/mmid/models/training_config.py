"""Hyperparameters of a gradient-descent training run."""

from dataclasses import dataclass

from mmid.choices import Optimizer

NO_EARLY_STOPPING = 1 << 30


@dataclass(frozen=True)
class TrainingConfig:
    """Optimizer settings and stopping rule.

    Attributes:
        learning_rate_decay: Fraction of the learning rate removed after each epoch. None selects a warm-up followed
            by a decay to zero.
        keep_best: Whether to keep the epoch with the lowest validation loss instead of the last epoch.
        early_stopping_patience: Number of epochs without a lower validation loss after which training stops.
    """

    epochs: int
    batch_size: int
    optimizer: Optimizer
    learning_rate: float
    weight_decay: float = 0.0
    learning_rate_decay: float | None = None
    keep_best: bool = True
    early_stopping_patience: int = NO_EARLY_STOPPING

    def to_stored_dict(self) -> dict[str, object]:
        """Return the values under the fixed keys that cache keys and model.json use."""
        return {
            "epochs": self.epochs,
            "batch": self.batch_size,
            "optimiser": self.optimizer.value,
            "lr": self.learning_rate,
            "weight_decay": self.weight_decay,
            "decay": self.learning_rate_decay,
            "keep_best": self.keep_best,
            "patience": self.early_stopping_patience,
        }
