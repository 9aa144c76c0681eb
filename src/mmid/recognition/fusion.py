"""Fusion of a face model and a voice model into one model whose branches' logits add up."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress

import msgspec
import numpy as np

from mmid.choices import FuseMethod
from mmid.embedding.embedder import Embedder
from mmid.evaluation.leakage import TrainingSample
from mmid.manifest.segment import SegmentFailure
from mmid.recognition.classifier import Classifier, LabeledEmbeddings, fit_classifier, fit_softmax, measure_epoch
from mmid.recognition.inference import ExampleEmbeddings, compute_logits
from mmid.recognition.model import RecognitionModel
from mmid.training.degradation import compute_degradation_shifts
from mmid.training.history import TrainingHistory

CONCAT_SCALE = math.sqrt(0.5)  # gives the concatenation of two unit vectors unit length


@dataclass(frozen=True)
class PairDataset:
    """Embedded face-voice pairs. Each array has shape (pair_count,).

    A pair is in neither mask if one of its items is unusable or its person is not among the model's labels.
    """

    embeddings: Mapping[str, ExampleEmbeddings]  # by modality
    labels: np.ndarray  # class indices, or -1
    train_mask: np.ndarray
    val_mask: np.ndarray


def merge_models(face_model: RecognitionModel, voice_model: RecognitionModel, method: FuseMethod) -> RecognitionModel:
    """Combine the two branches, unchanged, for the people whom both models enroll."""
    labels = sorted(set(face_model.labels) & set(voice_model.labels))
    face_model, voice_model = face_model.select_labels(labels), voice_model.select_labels(labels)
    return RecognitionModel(
        labels=labels,
        branches=face_model.branches | voice_model.branches,
        method=method.value,
        detector=face_model.detector,
        training_samples=face_model.training_samples + voice_model.training_samples,
        names=face_model.names | voice_model.names,
    )


def build_pair_dataset(
    embeddings: Mapping[str, ExampleEmbeddings], people: list[str], splits: np.ndarray, label_index: Mapping[str, int]
) -> PairDataset:
    """Label each pair from its person, given the result of `mask_incomplete_pairs` as `splits`."""
    class_indices = np.array([label_index.get(person, -1) for person in people])
    is_enrolled = class_indices >= 0
    return PairDataset(embeddings, class_indices, (splits == "train") & is_enrolled, (splits == "val") & is_enrolled)


def mask_incomplete_pairs(embeddings: Mapping[str, ExampleEmbeddings], splits: list[str]) -> np.ndarray:
    """Return each pair's split, or "" if its face or its voice has no embedding."""
    embedding_counts = np.zeros(len(splits), int)
    for modality_embeddings in embeddings.values():
        embedding_counts[modality_embeddings.example_indices] += 1
    return np.where(embedding_counts == 2, splits, "")


def fit_robust_classifiers(
    model: RecognitionModel, pairs: PairDataset, embedders: Mapping[str, Embedder], epochs: int, seed: int
) -> tuple[RecognitionModel, list[SegmentFailure]]:
    """Refit each branch's classifier to suppress the directions in which blur or babble noise shifts an embedding."""
    branches, failures = {}, []
    for modality, branch in model.branches.items():
        embedded = pairs.embeddings[modality]
        samples = LabeledEmbeddings(embedded.embeddings, pairs.labels[embedded.example_indices])
        is_train = pairs.train_mask[embedded.example_indices]
        train, val = samples.select(is_train), samples.select(pairs.val_mask[embedded.example_indices])
        train_items = list(compress(embedded.items, is_train))
        shifts, shift_failures = compute_degradation_shifts(embedders[modality], train_items, train.embeddings, seed)
        classifier, _ = fit_classifier(train, val, epochs, shifts)
        branches[modality] = replace(branch, classifier=classifier)
        failures += shift_failures
    return replace(model, branches=branches), failures


def measure_product_fusion(model: RecognitionModel, pairs: PairDataset) -> TrainingHistory:
    """Measure the summed logits as a history of one epoch. Calibrated branches need no joint fit."""
    logits, _ = compute_logits(model, pairs.embeddings, len(pairs.labels))
    train, val = pairs.train_mask, pairs.val_mask
    metrics = measure_epoch(0, logits[train], pairs.labels[train], logits[val], pairs.labels[val])
    return TrainingHistory([metrics], best_epoch=0)


def fit_concat_classifier(
    model: RecognitionModel, pairs: PairDataset, epochs: int
) -> tuple[RecognitionModel, TrainingHistory]:
    """Fit one softmax on the concatenated embeddings (Sandu, 2020), and give each branch its columns of the weights."""
    blocks = []
    for modality, branch in model.branches.items():
        embedded = pairs.embeddings[modality]
        block = np.zeros((len(pairs.labels), len(branch.classifier.mean)), np.float32)
        block[embedded.example_indices] = embedded.embeddings
        blocks.append(block)
    samples = LabeledEmbeddings(np.hstack(blocks) * CONCAT_SCALE, pairs.labels)
    weight, history = fit_softmax(samples.select(pairs.train_mask), samples.select(pairs.val_mask), epochs)

    branches = {}
    branch_weights = np.hsplit(weight * CONCAT_SCALE, [blocks[0].shape[1]])
    for (modality, branch), branch_weight in zip(model.branches.items(), branch_weights, strict=True):
        dimension = branch_weight.shape[1]
        classifier = Classifier(mean=np.zeros(dimension), projection=np.eye(dimension), weight=branch_weight)
        branches[modality] = replace(branch, classifier=classifier)
    return replace(model, branches=branches), history


def add_training_samples(model: RecognitionModel, samples: Iterable[TrainingSample]) -> RecognitionModel:
    """Append `samples` to the model's training samples, and drop duplicates."""
    distinct_samples = {
        msgspec.json.encode(sample, order="sorted"): sample for sample in (*model.training_samples, *samples)
    }
    return replace(model, training_samples=list(distinct_samples.values()))
