import pytest
import torch
from torch import nn

from mmid.errors import MmidError
from mmid.models.torch_weights import load_state_dict, read_state_dict


def test_data_parallel_checkpoint_with_extra_entries_loads():
    state_dict = {
        "module.weight": torch.ones(1, 2),
        "module.bias": torch.ones(1),
        "module.fc": torch.ones(9),
        "step": 3,
    }
    torch.save({"state_dict": state_dict}, "checkpoint.pt")
    layer = nn.Linear(2, 1)
    load_state_dict(layer, read_state_dict("checkpoint.pt"), "checkpoint.pt")
    assert layer(torch.ones(2)).item() == 3


@pytest.mark.parametrize("state_dict", [{}, {"weight": torch.ones(1, 3)}])
def test_missing_or_mismatched_tensor_is_named(state_dict):
    with pytest.raises(MmidError, match=r"user.pt is not for this network: it has no weight of shape \[1, 2\]"):
        load_state_dict(nn.Linear(2, 1, bias=False), state_dict, "user.pt")
