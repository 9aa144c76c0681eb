"""The softmax in NumPy, for code that must not import torch."""

import numpy as np


def compute_log_softmax(logits: np.ndarray) -> np.ndarray:
    """Convert logits of shape (sample_count, class_count) to log probabilities of the same shape."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def compute_loss_and_accuracy(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Compute the mean cross-entropy in nats, and the accuracy from 0 to 1.

    Args:
        logits: Shape (sample_count, class_count), with at least one sample.
        labels: Class indices, shape (sample_count,).
    """
    losses = -compute_log_softmax(logits)[np.arange(len(labels)), labels]
    # abs() turns the -0.0 of a perfect fit into 0.0.
    return float(abs(losses.mean())), float((logits.argmax(1) == labels).mean())
