import numpy as np
import pytest
import torch
from torch import nn

from mmid.models.backbone import Backbone
from mmid.training.finetuning import IdentificationTask


class TwoStageBackbone(Backbone):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(nn.BatchNorm2d(3), nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 4)))

    def get_stages(self):
        return list(self.network)


def create_task(scratch_directory, *, augment):
    torch.manual_seed(0)
    backbone = TwoStageBackbone()
    backbone.unfreeze("1", "two-stage")
    images = np.random.default_rng(0).integers(256, size=(6, 3, 8, 8), dtype=np.uint8)
    labels = torch.arange(6) % 2
    return IdentificationTask(backbone, images, labels, augment=augment, scratch_directory=scratch_directory)


def test_cached_frozen_features_give_the_logits_of_the_full_network(tmp_path):
    cached, uncached = create_task(tmp_path, augment=False), create_task(tmp_path, augment=True)
    cached.backbone.network[0].register_forward_hook(lambda *_: pytest.fail("the frozen stage ran again"))
    assert torch.allclose(cached.eval()(torch.arange(6)), uncached.eval()(torch.arange(6)), atol=0.01)


def test_frozen_batch_norm_keeps_its_running_statistics(tmp_path):
    task = create_task(tmp_path, augment=True).train()
    task(torch.arange(6))
    assert not task.backbone.network[0].running_mean.any()


def test_task_keeps_the_tensor_names_of_stored_checkpoints(tmp_path):
    names = create_task(tmp_path, augment=False).state_dict()
    assert {name for name in names if not name.startswith("backbone.network.")} == {"softmax.weight", "softmax.bias"}
