"""The training loop of all torch networks: learning rate schedule, mixed precision, early stopping and resumption."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mmid.choices import Optimizer
from mmid.errors import MmidError
from mmid.manifest.hashing import compute_digest
from mmid.models.training_config import TrainingConfig
from mmid.runtime.devices import supports_cpu_bfloat16
from mmid.runtime.parallel import get_worker_count
from mmid.runtime.progress import progress_callback
from mmid.training.checkpoint import Checkpoint as Checkpoint
from mmid.training.cuda_graph import CudaGraphStep
from mmid.training.history import EpochMetrics, TrainingHistory

CHECKPOINT_INTERVAL_SECONDS = 15.0
WARMUP_FRACTION = 0.15  # of the epochs of a cosine schedule
SGD_MOMENTUM = 0.9
MIN_VALIDATION_BATCH_SIZE = 32


class DivergenceError(MmidError):
    """The loss became non-finite."""


class TrainingTask(nn.Module):
    """A network with its data set. `forward` maps sample indices to logits of shape (batch, class_count).

    Attributes:
        labels: The class index of every sample, shape (sample_count,), on the training device.
        supports_cuda_graph: Whether a step has static shapes and never synchronizes with the device.
    """

    labels: Tensor
    supports_cuda_graph = False

    def get_parameter_groups(self) -> list[list[nn.Parameter]]:
        """Return one list of parameters per optimizer."""
        return [[parameter for parameter in self.parameters() if parameter.requires_grad]]

    def iter_losses(self, indices: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield (loss, logits) per optimizer. Each optimizer steps before the next loss is computed."""
        logits = self.forward(indices)
        yield functional.cross_entropy(logits.float(), self.labels[indices]), logits


@contextmanager
def open_torch_session(jobs: int | None, seed: int) -> Iterator[None]:
    """Seed torch and set its thread count, then restore the caller's CPU generator and thread count."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(get_worker_count(jobs))
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    except torch.OutOfMemoryError:
        raise MmidError("the device ran out of memory; use a smaller --batch") from None
    finally:
        torch.set_num_threads(previous_thread_count)


def create_autocast(device: torch.device) -> torch.autocast:
    """Enable bfloat16 on a device that supports it natively. Its exponent range needs no loss scaling."""
    if device.type == "cuda":
        is_supported = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast("cuda", torch.bfloat16, is_supported, cache_enabled=False)
    is_supported = device.type == "cpu" and supports_cpu_bfloat16()
    return torch.autocast("cpu", torch.bfloat16, is_supported, cache_enabled=False)


def train_model(
    task: TrainingTask,
    train_indices: np.ndarray,
    val_indices: np.ndarray,
    config: TrainingConfig,
    seed: int,
    checkpoint: Checkpoint,
) -> TrainingHistory:
    """Train `task` in place, and leave it in eval mode with the weights of the best epoch.

    Each epoch is seeded separately, so a run resumed from `checkpoint` equals an uninterrupted run.

    Raises:
        DivergenceError: A loss is non-finite. The checkpoint is deleted.
    """
    device = task.labels.device
    optimizers = [_create_optimizer(parameters, config, device) for parameters in task.get_parameter_groups()]
    state = checkpoint.restore(task, optimizers)
    metric_sums = torch.zeros(2, device=device)  # the epoch's summed loss and its count of correct predictions
    run_step = _create_step_function(task, optimizers, metric_sums, config)
    report_progress = progress_callback.get()
    last_save_time = time.monotonic()

    samples_per_epoch = len(train_indices)
    if samples_per_epoch > 1 and samples_per_epoch % config.batch_size == 1:
        samples_per_epoch -= 1  # batch norm cannot train on a last batch of one sample

    for epoch_index in range(len(state.epochs), config.epochs):
        if epoch_index - state.best_epoch_index > config.early_stopping_patience:
            break
        torch.manual_seed(int(compute_digest(seed, epoch_index)[:15], 16))
        shuffled_indices = torch.from_numpy(train_indices)[torch.randperm(len(train_indices))]
        batches = shuffled_indices[:samples_per_epoch].to(device).split(config.batch_size)
        task.train()
        metric_sums.zero_()
        for batch_index, indices in enumerate(batches):
            elapsed_epochs = epoch_index + (batch_index + 0.5) / len(batches)
            _set_learning_rate(optimizers, compute_learning_rate(config, elapsed_epochs))
            run_step(indices)

        train_loss, train_accuracy = (metric_sums / samples_per_epoch).tolist()
        val_metrics = _evaluate(task, val_indices, config.batch_size) if len(val_indices) else None
        if not math.isfinite(train_loss) or (val_metrics and not math.isfinite(val_metrics[0])):
            checkpoint.delete()
            raise DivergenceError(f"non-finite loss in epoch {epoch_index + 1}; use a lower --lr")
        state.epochs.append(EpochMetrics.from_measurements(epoch_index + 1, (train_loss, train_accuracy), val_metrics))
        if not config.keep_best or val_metrics is None:
            state.best_epoch_index = epoch_index
        elif val_metrics[0] < state.best_loss:
            state.best_epoch_index, state.best_loss = epoch_index, val_metrics[0]
            state.best_weights = {name: tensor.clone() for name, tensor in task.state_dict().items()}

        report_progress("epochs", epoch_index + 1, config.epochs)
        if time.monotonic() - last_save_time > CHECKPOINT_INTERVAL_SECONDS:
            checkpoint.save(task, optimizers, state)
            last_save_time = time.monotonic()

    if state.best_weights:
        task.load_state_dict(state.best_weights)
    task.eval()
    return TrainingHistory(state.epochs, state.best_epoch_index + 1)


def compute_learning_rate(config: TrainingConfig, elapsed_epochs: float) -> float:
    """Decay exponentially per epoch if `learning_rate_decay` is set; otherwise warm up linearly and follow a cosine."""
    if config.learning_rate_decay is not None:
        return config.learning_rate * (1 - config.learning_rate_decay) ** int(elapsed_epochs)
    progress = elapsed_epochs / config.epochs
    if progress < WARMUP_FRACTION:
        return config.learning_rate * (progress / WARMUP_FRACTION)
    return config.learning_rate * ((1 + math.cos(math.pi * (progress - WARMUP_FRACTION) / (1 - WARMUP_FRACTION))) / 2)


def _create_optimizer(
    parameters: list[nn.Parameter], config: TrainingConfig, device: torch.device
) -> torch.optim.Optimizer:
    if config.optimizer is Optimizer.SGD:
        return torch.optim.SGD(parameters, config.learning_rate, SGD_MOMENTUM, weight_decay=config.weight_decay)
    optimizer_class = torch.optim.AdamW if config.optimizer is Optimizer.ADAMW else torch.optim.Adam
    is_cuda = device.type == "cuda"
    # A CUDA graph reads the learning rate from device memory.
    learning_rate = torch.tensor(config.learning_rate, device=device) if is_cuda else config.learning_rate
    return optimizer_class(parameters, learning_rate, weight_decay=config.weight_decay, fused=True, capturable=is_cuda)


def _set_learning_rate(optimizers: list[torch.optim.Optimizer], learning_rate: float) -> None:
    for optimizer in optimizers:
        (group,) = optimizer.param_groups
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(learning_rate)
        else:
            group["lr"] = learning_rate


def _create_step_function(
    task: TrainingTask, optimizers: list[torch.optim.Optimizer], metric_sums: Tensor, config: TrainingConfig
) -> Callable[[Tensor], None]:
    """Build the function that trains on one batch of sample indices and adds its metrics to `metric_sums`."""
    autocast = create_autocast(metric_sums.device)

    def run_step(indices: Tensor) -> None:
        losses = task.iter_losses(indices)
        for optimizer in optimizers:
            with autocast:
                loss, logits = next(losses)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        logits, labels = logits.detach().float(), task.labels[indices]
        loss_sum = functional.cross_entropy(logits, labels, reduction="sum")
        correct_count = (logits.argmax(1) == labels).sum().float()
        metric_sums.add_(torch.stack((loss_sum, correct_count)))

    if metric_sums.is_cuda and task.supports_cuda_graph and config.optimizer is not Optimizer.SGD:
        return CudaGraphStep(run_step, config.batch_size, metric_sums.device)
    return run_step


@torch.no_grad()
def _evaluate(task: TrainingTask, sample_indices: np.ndarray, batch_size: int) -> tuple[float, float]:
    """Compute the mean cross-entropy and the accuracy."""
    task.eval()
    indices = torch.from_numpy(sample_indices).to(task.labels.device)
    with create_autocast(indices.device):
        batches = indices.split(max(batch_size, MIN_VALIDATION_BATCH_SIZE))
        logits = torch.cat([task(batch) for batch in batches]).float()
    labels = task.labels[indices]
    return functional.cross_entropy(logits, labels).item(), (logits.argmax(1) == labels).float().mean().item()
