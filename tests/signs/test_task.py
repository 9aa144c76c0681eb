from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from mmid.choices import Objective, SignRecipe
from mmid.signs.losses import compute_adversarial_loss, compute_transfer_loss
from mmid.signs.network import SignNetwork
from mmid.signs.recipes import create_recipe
from mmid.signs.task import SignTrainingTask


def make_task(recipe_name, objective):
    recipe = replace(create_recipe(recipe_name, is_grayscale=False, train_sample_count=8), objective=objective)
    network = SignNetwork("paper" if recipe_name is SignRecipe.PAPER else "test_resnet", 3, 32, 2)
    images = torch.randint(255, (8, 3, 32, 32), dtype=torch.uint8)
    labels = torch.arange(8) % 2
    return SignTrainingTask(network, recipe, images, labels, labels, np.arange(8))


def test_step_yields_signer_loss_then_weighted_network_loss(monkeypatch):
    recipe = create_recipe(SignRecipe.PAPER, is_grayscale=True, train_sample_count=6)
    images = torch.randint(255, (6, 1, 64, 64), dtype=torch.uint8)
    signs, signers = torch.tensor([0, 1] * 3), torch.tensor([0, 0, 0, 0, 1, 2])
    task = SignTrainingTask(SignNetwork("paper", 1, 64, 2), recipe, images, signs, signers, np.arange(6)).eval()
    monkeypatch.setattr(task, "_augment_batch", lambda indices: images / 255)

    (signer_loss, _), (network_loss, _) = task.iter_losses(torch.arange(6))

    logits, feature_maps, latents = task.network(images / 255)
    adversarial_loss = compute_adversarial_loss(task.adversary(latents), torch.tensor([4, 1, 1]) / 6)
    transfer_loss = compute_transfer_loss(feature_maps, signers, 3) + compute_transfer_loss(latents, signers, 3)
    expected_loss = cross_entropy(logits, signs) + 0.6 * adversarial_loss + 2e-4 * transfer_loss
    assert network_loss.item() == pytest.approx(expected_loss.item())
    assert signer_loss.item() == pytest.approx(cross_entropy(task.adversary(latents), signers).item())
    signer_loss.backward()
    assert all(parameter.grad is None for parameter in task.network.parameters())


@pytest.mark.parametrize("recipe_name", SignRecipe)
@pytest.mark.parametrize("objective", [Objective.BOTH, Objective.TRIPLET])
def test_step_never_synchronizes_with_device(recipe_name, objective):
    """A CUDA graph requires this. Tensors on the meta device have no values, so reading one raises an error."""
    task = make_task(recipe_name, objective)
    vars(task).update({name: value.to("meta") for name, value in vars(task).items() if torch.is_tensor(value)})
    for loss, _ in task.to("meta").iter_losses(torch.arange(8, device="meta")):
        loss.backward()
        assert loss.is_meta


def test_checkpoint_tensor_names_are_stable():
    module_names = {name.rpartition(".")[0] for name in make_task(SignRecipe.PAPER, Objective.BOTH).state_dict()}
    assert module_names == {
        *(f"network.encoder.convolutions.{index}" for index in (0, 2, 4, 6, 8, 10)),
        "network.encoder.dense",
        *(f"{classifier}.{index}" for classifier in ("network.signs", "adversary") for index in (0, 3, 6)),
    }
    tensor_names = make_task(SignRecipe.DEFAULT, Objective.PLAIN).state_dict()
    assert {name for name in tensor_names if not name.startswith("network.encoder.network.")} == {
        "network.encoder.mean",
        "network.encoder.deviation",
        "network.signs.weight",
        "network.signs.bias",
    }
