"""The state of an unfinished training run, stored as one safetensors file.

Tensors are named `task/<name>`, `best/<name>` and `<optimizer index>/<parameter index>/<state name>`. The metadata has
the run's `key` and its `progress` as JSON.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from mmid.training.history import EpochMetrics

_TASK_PREFIX = "task"
_BEST_PREFIX = "best"


@dataclass
class TrainerState:
    """Progress so far, apart from the current weights and the optimizers' state."""

    epochs: list[EpochMetrics] = field(default_factory=list)
    best_epoch_index: int = 0  # counts from 0, unlike `EpochMetrics.epoch`
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # empty if the last epoch is kept


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file, and the digest of the data and settings of the only run that may resume from it."""

    path: Path
    run_key: str

    def save(self, task: nn.Module, optimizers: Sequence[Optimizer], state: TrainerState) -> None:
        """Replace the file atomically."""
        tensors = {f"{_TASK_PREFIX}/{name}": tensor for name, tensor in task.state_dict().items()}
        tensors |= {f"{_BEST_PREFIX}/{name}": tensor for name, tensor in state.best_weights.items()}
        for optimizer_index, optimizer in enumerate(optimizers):
            for parameter_index, parameter_state in optimizer.state_dict()["state"].items():
                for name, tensor in parameter_state.items():
                    tensors[f"{optimizer_index}/{parameter_index}/{name}"] = tensor
        contiguous_tensors = {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
        }
        progress = {
            "rows": [metrics.to_row() for metrics in state.epochs],
            "best_epoch": state.best_epoch_index,
            "best_loss": state.best_loss,
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self.path.with_suffix(".draft")
        temporary_path.write_bytes(save(contiguous_tensors, {"key": self.run_key, "progress": json.dumps(progress)}))
        temporary_path.replace(self.path)

    def restore(self, task: nn.Module, optimizers: Sequence[Optimizer]) -> TrainerState:
        """Load `task` and `optimizers` in place. A missing, corrupt or other run's file gives the initial state."""
        tensors_by_prefix: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(self.path, "pt") as file:
                if file.metadata()["key"] != self.run_key:
                    return TrainerState()
                progress = json.loads(file.metadata()["progress"])
                for stored_name in file.keys():  # noqa: SIM118 (not a dict)
                    prefix, _, name = stored_name.partition("/")
                    tensors_by_prefix[prefix][name] = file.get_tensor(stored_name)
        except (FileNotFoundError, SafetensorError):
            return TrainerState()
        task.load_state_dict(tensors_by_prefix[_TASK_PREFIX])
        for optimizer_index, optimizer in enumerate(optimizers):
            _restore_optimizer(optimizer, tensors_by_prefix[str(optimizer_index)])
        return TrainerState(
            epochs=[EpochMetrics.from_row(row) for row in progress["rows"]],
            best_epoch_index=progress["best_epoch"],
            best_loss=progress["best_loss"],
            best_weights=tensors_by_prefix[_BEST_PREFIX],
        )

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)


def _restore_optimizer(optimizer: Optimizer, tensors: dict[str, Tensor]) -> None:
    (group,) = optimizer.param_groups
    for name, tensor in tensors.items():
        parameter_index, state_name = name.split("/")
        parameter = group["params"][int(parameter_index)]
        if state_name == "step":
            optimizer.state[parameter][state_name] = tensor.to(parameter.device)
        else:
            # A fused optimizer requires state in the memory format of its parameter.
            optimizer.state[parameter][state_name] = torch.empty_like(parameter).copy_(tensor)
