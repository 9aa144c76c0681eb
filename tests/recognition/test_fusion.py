import numpy as np

from mmid.choices import FuseMethod
from mmid.evaluation.leakage import TrainingSample
from mmid.models.registry import MODELS
from mmid.recognition.classifier import Classifier
from mmid.recognition.fusion import (
    add_training_samples,
    build_pair_dataset,
    fit_concat_classifier,
    mask_incomplete_pairs,
    measure_product_fusion,
    merge_models,
)
from mmid.recognition.gallery import Gallery, GalleryThresholds
from mmid.recognition.inference import ExampleEmbeddings, compute_logits
from mmid.recognition.model import ModalityBranch, RecognitionModel

EMBEDDING_OF_PERSON = dict(zip("abcd", np.eye(4, dtype=np.float32), strict=True))


def make_sample(person):
    return TrainingSample("train", "session", person, {}, [(f"face:{person}", 0.0, None)])


def make_model(modality, people):
    centroids = np.array([EMBEDDING_OF_PERSON[person] for person in people])
    branch = ModalityBranch(
        MODELS["hog" if modality == "face" else "mfcc"],
        Classifier(np.zeros(4), np.eye(4), 5 * centroids),
        Gallery(centroids, GalleryThresholds(0.0, 0.5, 1.0)),
    )
    names = {person: person.upper() for person in people}
    return RecognitionModel(list(people), {modality: branch}, "softmax", "haar", list(map(make_sample, people)), names)


def make_fused_model():
    return merge_models(make_model("face", "abc"), make_model("voice", "bcd"), FuseMethod.PRODUCT)


def make_dataset(people, splits, voice_count):
    """Only the first `voice_count` pairs have a voice embedding."""
    vectors = np.array([EMBEDDING_OF_PERSON[person] for person in people])
    embeddings = {
        "face": ExampleEmbeddings(np.arange(len(people)), vectors, []),
        "voice": ExampleEmbeddings(np.arange(voice_count), vectors[:voice_count], []),
    }
    return build_pair_dataset(embeddings, list(people), mask_incomplete_pairs(embeddings, splits), {"b": 0, "c": 1})


def test_merged_model_has_the_shared_people_in_both_branches():
    model = make_fused_model()
    assert (model.labels, model.names, list(model.branches)) == (["b", "c"], {"b": "B", "c": "C"}, ["face", "voice"])
    for branch in model.branches.values():
        assert branch.classifier.weight.argmax(1).tolist() == branch.gallery.centroids.argmax(1).tolist() == [1, 2]


def test_incomplete_and_unenrolled_pairs_are_in_no_split():
    dataset = make_dataset("bcabc", ["train", "val", "train", "train", "val"], voice_count=3)
    assert (np.flatnonzero(dataset.train_mask).tolist(), np.flatnonzero(dataset.val_mask).tolist()) == ([0], [1])


def test_concat_fits_new_classifiers_and_leaves_its_input_unchanged():
    model = make_fused_model()
    original_branches = dict(model.branches)
    dataset = make_dataset("bcbc", ["train", "train", "val", "val"], voice_count=4)
    fitted, history = fit_concat_classifier(model, dataset, epochs=2)
    assert all(model.branches[modality] is branch for modality, branch in original_branches.items())
    assert compute_logits(fitted, dataset.embeddings, 4)[0].argmax(1).tolist() == [0, 1, 0, 1]
    assert history.best_metrics.val_accuracy == measure_product_fusion(model, dataset).best_metrics.val_accuracy == 1


def test_added_training_samples_are_deduplicated_in_order():
    model = add_training_samples(make_fused_model(), map(make_sample, "ea"))
    assert [sample.person for sample in model.training_samples] == list("abcde")
