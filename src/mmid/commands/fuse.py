"""`mmid fuse`: combine a face model and a voice model into one that predicts from either modality or from both."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from mmid.choices import FuseMethod
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import load_items
from mmid.commands.common.options import DetectorOption, DeviceConfig, InputsArgument, Option, OutputOption, SeedOption
from mmid.commands.common.training import CLASSIFIER_EPOCHS, RECOGNITION_MODEL_ARTIFACTS
from mmid.errors import MmidError
from mmid.evaluation.leakage import TrainingSample, check_leakage
from mmid.manifest.inputs import StrPath, read_inputs
from mmid.runtime.parallel import limit_threads
from mmid.storage.artifacts import OutputSpec
from mmid.storage.output_directory import OutputDirectory, open_output_directory
from mmid.storage.result import Result
from mmid.training.data_splits import assign_splits, build_label_index, select_splits

if TYPE_CHECKING:
    from mmid.manifest.item import Item
    from mmid.recognition.fusion import PairDataset
    from mmid.recognition.inference import Example
    from mmid.recognition.model import RecognitionModel
    from mmid.training.history import TrainingHistory

OUTPUT_SPEC = OutputSpec("fuse", RECOGNITION_MODEL_ARTIFACTS)


@dataclass(frozen=True)
class FuseConfig(DeviceConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    face: Annotated[StrPath, Option("Output directory of train-face.", metavar="DIR")]
    voice: Annotated[StrPath, Option("Output directory of train-voice.", metavar="DIR")]
    method: Annotated[
        str,
        Option(
            "robust tolerates blur and noise; product fits no parameters; concat follows Sandu (2020).",
            choices=FuseMethod,
        ),
    ] = FuseMethod.ROBUST
    epochs: Annotated[int, Option("Number of passes over the training pairs.", minimum=0)] = CLASSIFIER_EPOCHS
    seed: SeedOption = 0
    detector: DetectorOption = None


@define_command(
    FuseConfig,
    OUTPUT_SPEC,
    group=CommandGroup.TRAINING,
    example="mmid fuse data --face runs/face --voice runs/voice -o runs/av",
)
def fuse(config: FuseConfig) -> Result:
    """Fuse a face model and a voice model into one self-contained model.

    `product` multiplies the two models' probabilities. `robust` first refits each classifier to tolerate blur or babble
    noise. `concat` fits one softmax on the concatenated embeddings.
    """
    from mmid.commands.common.recognition_training import publish_recognition_model
    from mmid.recognition.fusion import add_training_samples, merge_models
    from mmid.recognition.inference import group_examples

    method = FuseMethod(config.method)
    command_input = read_inputs(config.inputs, config.exclude)
    segments = command_input.manifest.segments
    face_model = _load_single_modality_model(config.face, "face")
    voice_model = _load_single_modality_model(config.voice, "voice")
    model = merge_models(face_model, voice_model, method)
    examples = group_examples(model, select_splits(segments, ("train", "val")))
    pairs = [example for example in examples if len(example) == 2]
    if not pairs:
        raise MmidError("the input has no face paired with a voice; run `mmid derive` on both, and fuse its output")

    with limit_threads(config.jobs), open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        items = load_items(segments, output, config.jobs)
        item_by_row = {item.row_index: item for item in items}
        pairs = [pair for pair in pairs if all(segment.row_index in item_by_row for segment in pair)]
        splits = assign_splits([item_by_row[pair[0].row_index] for pair in pairs], config.seed)
        pair_samples = [
            TrainingSample.from_item(item_by_row[segment.row_index], split)
            for pair, split in zip(pairs, splits, strict=True)
            for segment in pair
        ]
        test_items = [item for item in items if item.segment.split == "test"]
        check_leakage(face_model.training_samples, test_items, str(config.face))
        check_leakage(voice_model.training_samples, test_items, str(config.voice))
        check_leakage(pair_samples, test_items, "the fused model")

        model, dataset = _embed_pairs(model, pairs, splits, items, config, output)
        model, history = _fit_fusion(model, dataset, config, output)
        if method is not FuseMethod.PRODUCT:  # which only measures the pairs
            model = add_training_samples(model, pair_samples)
        return publish_recognition_model(output, model, history, history.best_metrics.val_accuracy)


def _load_single_modality_model(model_directory: StrPath, modality: str) -> RecognitionModel:
    from mmid.recognition.serialization import load_recognition_model

    model = load_recognition_model(model_directory)
    if list(model.branches) != [modality]:
        raise MmidError(
            f"--{modality} requires the output of `mmid train-{modality}`, "
            f"but {model_directory} is a {' and '.join(model.branches)} model"
        )
    return model


def _embed_pairs(
    model: RecognitionModel,
    pairs: list[Example],
    splits: list[str],
    items: list[Item],
    config: FuseConfig,
    output: OutputDirectory,
) -> tuple[RecognitionModel, PairDataset]:
    """Embed and label the pairs, and restrict `model` to the people whom the input lets the method enroll."""
    from mmid.commands.common.recognition_training import report_unenrolled_people
    from mmid.recognition.fusion import build_pair_dataset, mask_incomplete_pairs
    from mmid.recognition.inference import embed_examples

    embeddings, failures = embed_examples(model, pairs, items, config.detector, config.runtime)
    output.add_failures(failures)
    usable_splits = mask_incomplete_pairs(embeddings, splits)
    pair_people = [pair[0].person for pair in pairs]
    input_people = {item.person for item in items}
    train_people = {person for person, split in zip(pair_people, usable_splits, strict=True) if split == "train"}
    eligible_people = input_people if config.method == FuseMethod.PRODUCT else train_people
    label_index = build_label_index(eligible_people.intersection(model.labels))
    report_unenrolled_people(input_people, label_index, output)
    dataset = build_pair_dataset(embeddings, pair_people, usable_splits, label_index)
    if not dataset.train_mask.any():
        raise MmidError(f"the input has no usable train pair of a person enrolled in {config.face} and {config.voice}")
    return model.select_labels(list(label_index)), dataset


def _fit_fusion(
    model: RecognitionModel, dataset: PairDataset, config: FuseConfig, output: OutputDirectory
) -> tuple[RecognitionModel, TrainingHistory]:
    from mmid.recognition.fusion import fit_concat_classifier, fit_robust_classifiers, measure_product_fusion
    from mmid.recognition.inference import create_branch_embedders

    if config.method == FuseMethod.CONCAT:
        return fit_concat_classifier(model, dataset, config.epochs)
    if config.method == FuseMethod.ROBUST:
        embedders = create_branch_embedders(model, config.detector, config.runtime)
        model, failures = fit_robust_classifiers(model, dataset, embedders, config.epochs, config.seed)
        output.add_failures(failures)
    return model, measure_product_fusion(model, dataset)
