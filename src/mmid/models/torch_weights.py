"""Reading and loading of torch state dicts."""

from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mmid.errors import MmidError


def read_state_dict(path: str | PathLike[str]) -> dict[str, Tensor]:
    """Read a safetensors file, or only the tensors of a PyTorch checkpoint. No code in the file is run."""
    file_path = Path(path)
    file_path.open("rb").close()  # report a missing file as missing, not as malformed
    try:
        if file_path.suffix == ".safetensors":
            checkpoint: Any = load_file(file_path)
        else:
            checkpoint = torch.load(file_path, "cpu", weights_only=True)
        state_dict = checkpoint.get("state_dict", checkpoint)
        return {key.removeprefix("module."): value for key, value in state_dict.items() if isinstance(value, Tensor)}
    except Exception:  # torch.load raises arbitrary exception types for malformed files
        raise MmidError(f"{path} is neither a safetensors file nor a PyTorch file of plain tensors") from None


def load_state_dict(network: nn.Module, state_dict: dict[str, Tensor], source: str | PathLike[str]) -> None:
    """Copy `state_dict` into `network`, ignoring extra tensors such as a previous classifier's.

    Raises:
        MmidError: A tensor is missing or has another shape. The message names `source`.
    """
    for key, tensor in network.state_dict().items():
        if key.endswith("num_batches_tracked"):
            continue
        if key not in state_dict or state_dict[key].shape != tensor.shape:
            raise MmidError(f"{source} is not for this network: it has no {key} of shape {list(tensor.shape)}")
    network.load_state_dict(state_dict, strict=False)
