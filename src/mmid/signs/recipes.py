"""The hyperparameters of sign training, and the grid search of Ferreira et al. (2020)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from mmid.choices import Objective, Optimizer, SignRecipe
from mmid.models.training_config import TrainingConfig

FERREIRA_ENCODER = "paper"  # the encoder name that model.json stores for `FerreiraEncoder`
DEFAULT_ENCODER = "resnet18.a1_in1k"

# The default recipe sets its epoch count so that epochs times training samples is about this number.
TOTAL_SAMPLE_BUDGET = 16_000
MIN_EPOCHS = 10
MAX_EPOCHS = 150

# Table 1 of Ferreira et al. (2020), plus the adversarial weight 0.6 of their code.
# Whole numbers must stay integers: 1 and 1.0 give different run keys.
GRID_LEARNING_RATES = (1e-4, 1e-3)
GRID_WEIGHT_DECAYS = (1e-5, 1e-4)
GRID_ADVERSARIAL_WEIGHTS = (0.1, 0.5, 0.6, 0.8, 1, 3)
GRID_TRANSFER_WEIGHTS = (1.5e-4, 2e-4, 4e-4, 1e-3)
GRID_TRIPLET_WEIGHTS = (0.1, 0.5, 1, 5, 10)


@dataclass(frozen=True)
class Recipe:
    """The architecture, the optimizer settings and the loss of one training run.

    Attributes:
        name: The base recipe, which also selects the augmentation.
        encoder: `FERREIRA_ENCODER` or the name of a timm model.
        input_pixels: Side length of the square input.
        adversarial_weight: Lambda in Ferreira et al. (2020).
        transfer_weight: Gamma.
        triplet_weight: Rho.
    """

    name: SignRecipe
    encoder: str
    input_pixels: int
    channel_count: int
    training_config: TrainingConfig
    objective: Objective
    adversarial_weight: float
    transfer_weight: float
    triplet_weight: float
    label_smoothing: float = 0.0

    @property
    def has_adversarial_loss(self) -> bool:
        return self.objective in (Objective.ADVERSARIAL, Objective.BOTH)

    @property
    def has_transfer_loss(self) -> bool:
        return self.objective in (Objective.TRANSFER, Objective.BOTH)

    @property
    def has_triplet_loss(self) -> bool:
        return self.objective is Objective.TRIPLET

    def to_stored_dict(self) -> dict[str, object]:
        """Return the values under the fixed keys that run keys and model.json use."""
        return {
            "name": self.name.value,
            "encoder": self.encoder,
            "pixels": self.input_pixels,
            "channels": self.channel_count,
            "schedule": self.training_config.to_stored_dict(),
            "objective": self.objective.value,
            "adversarial_weight": self.adversarial_weight,
            "transfer_weight": self.transfer_weight,
            "triplet_weight": self.triplet_weight,
            "label_smoothing": self.label_smoothing,
        }


def create_recipe(name: SignRecipe, *, is_grayscale: bool, train_sample_count: int) -> Recipe:
    """Create the recipe `name` with its defaults for a data set."""
    if name is SignRecipe.PAPER:
        return _create_ferreira_recipe(is_grayscale)
    return _create_default_recipe(train_sample_count)


def iter_search_grid(recipe: Recipe) -> Iterator[Recipe]:
    """Vary the learning rate, the weight decay and the weights of the losses that `recipe.objective` includes."""
    for learning_rate, weight_decay, adversarial_weight, transfer_weight, triplet_weight in product(
        GRID_LEARNING_RATES,
        GRID_WEIGHT_DECAYS,
        GRID_ADVERSARIAL_WEIGHTS if recipe.has_adversarial_loss else [recipe.adversarial_weight],
        GRID_TRANSFER_WEIGHTS if recipe.has_transfer_loss else [recipe.transfer_weight],
        GRID_TRIPLET_WEIGHTS if recipe.has_triplet_loss else [recipe.triplet_weight],
    ):
        yield replace(
            recipe,
            training_config=replace(recipe.training_config, learning_rate=learning_rate, weight_decay=weight_decay),
            adversarial_weight=adversarial_weight,
            transfer_weight=transfer_weight,
            triplet_weight=triplet_weight,
        )


def _create_ferreira_recipe(is_grayscale: bool) -> Recipe:
    return Recipe(
        name=SignRecipe.PAPER,
        encoder=FERREIRA_ENCODER,
        input_pixels=64 if is_grayscale else 100,
        channel_count=1 if is_grayscale else 3,
        training_config=TrainingConfig(
            epochs=500,
            batch_size=32,
            optimizer=Optimizer.ADAM,
            learning_rate=1e-4,
            weight_decay=1e-4,
            learning_rate_decay=0.0,
        ),
        objective=Objective.BOTH,
        adversarial_weight=0.6,
        transfer_weight=2e-4,
        triplet_weight=10,
    )


def _create_default_recipe(train_sample_count: int) -> Recipe:
    return Recipe(
        name=SignRecipe.DEFAULT,
        encoder=DEFAULT_ENCODER,
        input_pixels=160,
        channel_count=3,
        training_config=TrainingConfig(
            epochs=min(max(round(TOTAL_SAMPLE_BUDGET / max(train_sample_count, 1)), MIN_EPOCHS), MAX_EPOCHS),
            batch_size=16,
            optimizer=Optimizer.ADAMW,
            learning_rate=2e-3,
            weight_decay=0.05,
            keep_best=False,
        ),
        objective=Objective.PLAIN,
        adversarial_weight=0.6,
        transfer_weight=2e-4,
        triplet_weight=0.1,
        label_smoothing=0.1,
    )
