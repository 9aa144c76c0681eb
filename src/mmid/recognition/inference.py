"""Inference on a manifest: segments are grouped into examples, and a model predicts a label for each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmid.embedding.embedder import Embedder
from mmid.errors import MmidError
from mmid.evaluation.metrics import LabeledPredictions
from mmid.manifest.grouping import index_labels
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment, SegmentFailure
from mmid.models.registry import resolve_model
from mmid.recognition.model import RecognitionModel
from mmid.runtime.config import RuntimeConfig
from mmid.signs.model import SignModel
from mmid.training.softmax import compute_log_softmax

# The segments that get one prediction: a single image or clip, or a face with its paired voice.
Example = list[Segment]


@dataclass(frozen=True)
class ExampleEmbeddings:
    """The usable items of one modality, with their embeddings and the example that each belongs to."""

    example_indices: np.ndarray  # shape (len(items),)
    embeddings: np.ndarray  # shape (len(items), dimension)
    items: list[Item]


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float  # the softmax probability of `label`


@dataclass(frozen=True)
class Predictions:
    """A model's output for a list of examples.

    Attributes:
        examples: The inputs.
        labels: The model's class labels.
        log_probs: Shape (example_count, class_count).
        has_prediction: Whether any item of the example was usable, shape (example_count,).
        failures: The items that were not usable.
        latents: A sign model's latent vectors, one row for each example that has a prediction.
    """

    examples: list[Example]
    labels: list[str]
    log_probs: np.ndarray
    has_prediction: np.ndarray
    failures: list[SegmentFailure]
    latents: np.ndarray | None = None

    def get_top_predictions(self) -> list[Prediction | None]:
        """Return each example's most probable label, or None if it has no prediction."""
        class_indices, confidences = self.log_probs.argmax(1), np.exp(self.log_probs.max(1))
        return [
            Prediction(self.labels[class_index], float(confidence)) if has_prediction else None
            for class_index, confidence, has_prediction in zip(
                class_indices, confidences, self.has_prediction, strict=True
            )
        ]

    def attach_ground_truth(self, label_column: str, cluster_column: str) -> LabeledPredictions:
        """Pair each prediction with its example's cell in `label_column`. `cluster_column` groups correlated errors."""
        class_indices = index_labels(self.labels)
        y_true = [example[0].get_cell(label_column) for example in self.examples]
        y_pred = [prediction.label if prediction else "" for prediction in self.get_top_predictions()]
        return LabeledPredictions(
            y_true=np.array(y_true, object),
            y_pred=np.array(y_pred, object),
            true_indices=np.where(self.has_prediction, [class_indices.get(label, -1) for label in y_true], -1),
            log_probs=self.log_probs,
            clusters=np.array([example[0].get_cell(cluster_column) for example in self.examples], object),
        )


def group_examples(model: RecognitionModel, segments: Sequence[Segment]) -> list[Example]:
    """Group the segments of the model's modalities. A fused model takes the two segments of a pair together."""
    is_fused = len(model.branches) > 1
    examples: defaultdict[int | tuple[str, str, str], Example] = defaultdict(list)
    for index, segment in enumerate(segments):
        if segment.modality not in model.branches:
            continue
        example = examples[(segment.person, segment.split, segment.pair) if is_fused and segment.pair else index]
        if any(member.modality == segment.modality for member in example):
            raise MmidError(f"pair {segment.pair} has two {segment.modality}s; a pair is one face and one voice")
        example.append(segment)
    return list(examples.values())


def require_examples(
    model: RecognitionModel | SignModel, segments: Sequence[Segment], model_name: str
) -> list[Example]:
    """Group `segments` for a model of either kind, and raise `MmidError` if none has the model's modality."""
    if isinstance(model, SignModel):
        return [[segment] for segment in segments]
    examples = group_examples(model, segments)
    if not examples:
        modalities = " or ".join(f"{modality}s" for modality in model.branches)
        raise MmidError(f"{model_name} takes {modalities}, and the input has none")
    return examples


def create_branch_embedders(
    model: RecognitionModel, detector: str | None, runtime: RuntimeConfig
) -> dict[str, Embedder]:
    """Create an embedder for each modality of `model`. `detector` defaults to the one that it was trained with."""
    detector_spec = resolve_model("detect", detector, fallback=model.detector)
    return {modality: Embedder(branch.backbone, detector_spec, runtime) for modality, branch in model.branches.items()}


def embed_examples(
    model: RecognitionModel,
    examples: Sequence[Example],
    items: Sequence[Item],
    detector: str | None,
    runtime: RuntimeConfig,
) -> tuple[dict[str, ExampleEmbeddings], list[SegmentFailure]]:
    """Embed those of `items` that belong to an example.

    Returns:
        The embeddings of each modality that has a usable item, and the failures.
    """
    example_index_by_row = _index_examples(examples)
    items = [item for item in items if item.row_index in example_index_by_row]
    embeddings, failures = {}, []
    for modality, embedder in create_branch_embedders(model, detector, runtime).items():
        result = embedder.embed_items(items)
        failures += result.failures
        if result.items:
            example_indices = np.array([example_index_by_row[item.row_index] for item in result.items])
            embeddings[modality] = ExampleEmbeddings(example_indices, result.embeddings, result.items)
    return embeddings, failures


def compute_logits(
    model: RecognitionModel, embeddings: Mapping[str, ExampleEmbeddings], example_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sum each example's logits over its modalities.

    Returns:
        The logits, shape (example_count, class_count), and whether each example has any embedding.
    """
    logits = np.zeros((example_count, len(model.labels)), np.float32)
    has_prediction = np.zeros(example_count, bool)
    for modality, modality_embeddings in embeddings.items():
        classifier = model.branches[modality].classifier
        logits[modality_embeddings.example_indices] += classifier.compute_logits(modality_embeddings.embeddings)
        has_prediction[modality_embeddings.example_indices] = True
    return logits, has_prediction


def predict_examples(
    model: RecognitionModel | SignModel,
    examples: list[Example],
    items: Sequence[Item],
    detector: str | None,
    runtime: RuntimeConfig,
) -> Predictions:
    """Predict a label for each example from those of `items` that belong to it."""
    if isinstance(model, SignModel):
        return _predict_sign_examples(model, examples, items, runtime)
    embeddings, failures = embed_examples(model, examples, items, detector, runtime)
    logits, has_prediction = compute_logits(model, embeddings, len(examples))
    return Predictions(examples, model.labels, compute_log_softmax(logits), has_prediction, failures)


def _predict_sign_examples(
    model: SignModel, examples: list[Example], items: Sequence[Item], runtime: RuntimeConfig
) -> Predictions:
    from mmid.signs.inference import predict_signs  # imports torch

    example_index_by_row = _index_examples(examples)
    result = predict_signs(model, [item for item in items if item.row_index in example_index_by_row], runtime)
    logits = np.zeros((len(examples), len(model.labels)), np.float32)
    has_prediction = np.zeros(len(examples), bool)
    example_indices = [example_index_by_row[item.row_index] for item in result.items]
    logits[example_indices] = result.logits
    has_prediction[example_indices] = True
    latents = result.latents if result.items else None
    return Predictions(examples, model.labels, compute_log_softmax(logits), has_prediction, result.failures, latents)


def _index_examples(examples: Sequence[Example]) -> dict[int, int]:
    """Map each segment's `row_index` to the index of its example."""
    return {segment.row_index: index for index, example in enumerate(examples) for segment in example}
