"""The implementation of `train-face` and `train-voice`, and the publication of a recognition model.

This module imports NumPy, so the commands import it only when they run.
"""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mmid.choices import Optimizer
from mmid.commands.common.items import load_items, require_usable
from mmid.commands.common.training import CLASSIFIER_EPOCHS, RecognitionTrainingConfig, publish_model
from mmid.embedding.embedder import Embedder
from mmid.errors import MmidError
from mmid.evaluation.leakage import TrainingSample
from mmid.manifest.inputs import StrPath, read_inputs
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.manifest.text import format_names
from mmid.models.downloads import get_weights_path
from mmid.models.registry import MODELS, resolve_model
from mmid.models.spec import ModelSpec
from mmid.recognition.classifier import LabeledEmbeddings, fit_classifier
from mmid.recognition.gallery import enroll_identities
from mmid.recognition.model import SINGLE_MODALITY_METHOD, ModalityBranch, RecognitionModel
from mmid.recognition.serialization import is_custom_backbone, load_recognition_model, serialize_model
from mmid.runtime.cluster import use_scheduler
from mmid.runtime.parallel import limit_threads
from mmid.storage.artifacts import OutputSpec
from mmid.storage.model_directory import CUSTOM_BACKBONE_FILE, get_finetuned_file_name
from mmid.storage.output_directory import OutputDirectory, open_output_directory
from mmid.storage.result import Result
from mmid.storage.state_database import Section
from mmid.training.data_splits import assign_splits, build_label_index, select_splits
from mmid.training.finetuning_config import FinetuningConfig, compute_run_key, resolve_finetuning_config
from mmid.training.history import STORED_EPOCHS_KEY, TrainingHistory

CHECKPOINT_FILE = "checkpoint"  # in the output's persistent directory
EXTRACTION_COMMAND_BY_MODALITY = {"face": "extract-faces", "voice": "vad"}


@dataclass(frozen=True)
class _PreparedBackbone:
    spec: ModelSpec
    history: TrainingHistory | None = None  # None if no backbone parameter was trained
    run_key: str = ""


def train_recognition_model(
    config: RecognitionTrainingConfig,
    output_spec: OutputSpec,
    modality: str,
    model_name: StrPath | None,
    detector_name: str | None = None,
) -> Result:
    """Fine-tune the backbone if the options ask for it, then fit a classifier and a gallery on its embeddings."""
    spec = resolve_model(modality, model_name)
    finetuning_config = _resolve_finetuning_options(spec, config)
    command_input = read_inputs(config.inputs, config.exclude)
    modality_segments = [segment for segment in command_input.manifest.segments if segment.modality == modality]
    if not modality_segments:
        extraction_command = EXTRACTION_COMMAND_BY_MODALITY[modality]
        raise MmidError(f"the input has no {modality}s; `mmid {extraction_command}` extracts them from videos")
    segments = select_splits(modality_segments, ("train", "val"))
    detector = resolve_model("detect", detector_name, fallback=_find_extraction_detector(segments))
    embedder = Embedder(spec, detector, config.runtime)

    with (
        use_scheduler(config.scheduler),
        limit_threads(config.jobs),
        open_output_directory(config.out, output_spec, command_input) as output,
    ):
        items = load_items(segments, output, config.jobs)
        split_by_row = {
            item.row_index: split for item, split in zip(items, assign_splits(items, config.seed), strict=True)
        }
        backbone = _PreparedBackbone(spec)
        if finetuning_config:
            backbone = _finetune_or_reuse(embedder, finetuning_config, items, split_by_row, output)

        embedded = replace(embedder, model=backbone.spec).embed_items(items)
        output.add_failures(embedded.failures)
        items = embedded.items
        require_usable(items, output)

        label_index = build_label_index(item.person for item in items if split_by_row[item.row_index] == "train")
        report_unenrolled_people((segment.person for segment in modality_segments), label_index, output)
        samples = LabeledEmbeddings(embedded.embeddings, np.array([label_index.get(item.person, -1) for item in items]))
        splits = np.array([split_by_row[item.row_index] for item in items])
        train = samples.select(splits == "train")
        val = samples.select((splits == "val") & (samples.labels >= 0))
        epochs = CLASSIFIER_EPOCHS if backbone.history or config.epochs is None else config.epochs
        classifier, history = fit_classifier(train, val, epochs)

        model = RecognitionModel(
            labels=list(label_index),
            branches={modality: ModalityBranch(backbone.spec, classifier, enroll_identities(train, val))},
            method=SINGLE_MODALITY_METHOD,
            detector=detector.name,
            training_samples=[TrainingSample.from_item(item, split_by_row[item.row_index]) for item in items],
            names={
                item.person: item.segment.name for item in items if item.segment.name and item.person in label_index
            },
            run_key=backbone.run_key,
        )
        result = publish_recognition_model(
            output, model, backbone.history or history, history.best_metrics.val_accuracy
        )
        output.remove_persistent_directory()
        return result


def publish_recognition_model(
    output: OutputDirectory, model: RecognitionModel, history: TrainingHistory, val_accuracy: float | None
) -> Result:
    """Write a self-contained model directory. `val_accuracy` is None if there were no validation items."""
    for modality, branch in model.branches.items():
        if is_custom_backbone(branch.backbone):
            shutil.copyfile(get_weights_path(branch.backbone), output.stage_file(CUSTOM_BACKBONE_FILE))
        if finetuned_weights := branch.backbone.finetuned_weights:
            output.stage_file(get_finetuned_file_name(modality), source_path=finetuned_weights.local_path)
    summary = f"a {' and '.join(model.branches)} model of {len(model.labels):,} people"
    if val_accuracy is None:
        output.notes.append(
            "there are no val rows, so hyperparameters keep their defaults and confidences are uncalibrated"
        )
    else:
        summary += f", validation accuracy {val_accuracy:.2%}"
    description, tensors = serialize_model(model)
    return publish_model(output, description, tensors, history, summary)


def report_unenrolled_people(input_people: Iterable[str], labels: Iterable[str], output: OutputDirectory) -> None:
    if unenrolled_people := set(input_people) - {"", *labels}:
        output.notes.append(
            f"people with no usable train item, who are not enrolled: {format_names(unenrolled_people)}"
        )


def _resolve_finetuning_options(spec: ModelSpec, config: RecognitionTrainingConfig) -> FinetuningConfig | None:
    overrides = {
        "optimizer": Optimizer(config.optimiser) if config.optimiser else None,
        "learning_rate": config.lr,
        "learning_rate_decay": config.lr_decay,
        "weight_decay": config.weight_decay,
        "batch_size": config.batch,
        "early_stopping_patience": config.patience,
    }
    return resolve_finetuning_config(
        spec,
        unfreeze=config.unfreeze,
        weights=str(config.weights) if config.weights else None,
        augment=config.augment,
        epochs=config.epochs,
        overrides={field_name: value for field_name, value in overrides.items() if value is not None},
        seed=config.seed,
    )


def _find_extraction_detector(segments: list[Segment]) -> str:
    """Return the detector that extracted the crops, so that later images are aligned the same way, or else ""."""
    detector_names = (segment.extra.get("detector", "") for segment in segments)
    return next((name for name in detector_names if name in MODELS), "")


def _finetune_or_reuse(
    embedder: Embedder,
    config: FinetuningConfig,
    items: list[Item],
    split_by_row: Mapping[int, str],
    output: OutputDirectory,
) -> _PreparedBackbone:
    """Fine-tune the backbone, unless the output directory's model came from the same data and settings."""
    label_index = build_label_index(item.person for item in items if split_by_row[item.row_index] == "train")
    # Sorted by content, so that the order of the input rows affects neither the run key nor the result.
    items = [item for item in items if item.person in label_index]
    items.sort(key=lambda item: (item.content_key, item.person))
    splits = [split_by_row[item.row_index] for item in items]
    run_key = compute_run_key(
        embedder.model, embedder.detector.name, embedder.runtime.device, config, zip(items, splits, strict=True)
    )
    if backbone := _load_finished_run(run_key, embedder.model.task, output):
        return backbone

    from mmid.training.finetuning import FinetuningData, finetune_backbone  # imports torch

    labels = np.array([label_index[item.person] for item in items])
    result = finetune_backbone(
        embedder,
        config,
        FinetuningData(items, labels, is_train=np.array(splits) == "train"),
        run_key=run_key,
        checkpoint_path=output.persistent_directory / CHECKPOINT_FILE,
        scratch_directory=output.scratch_directory,
    )
    output.add_failures(result.failures)
    history = result.history
    stored_run = history.to_stored_dict() if history else {STORED_EPOCHS_KEY: []}
    output.state.update(Section.WORK, {run_key: stored_run})
    return _PreparedBackbone(result.backbone, history, run_key)


def _load_finished_run(run_key: str, modality: str, output: OutputDirectory) -> _PreparedBackbone | None:
    stored_run = output.state.get(Section.WORK, run_key)
    if not stored_run:
        return None
    try:
        model = load_recognition_model(output.root)
    except MmidError:
        return None
    if model.run_key != run_key:
        return None
    history = TrainingHistory.from_stored_dict(stored_run) if stored_run[STORED_EPOCHS_KEY] else None
    return _PreparedBackbone(model.branches[modality].backbone, history, run_key)
