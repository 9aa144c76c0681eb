"""Errors of `clean` under synthetic label noise, against the thresholds of Sandu (2020) and cleanlab.

    python benchmarks/cleaning.py

Each baseline gets the hyperparameters that make the fewest errors on the test data itself. Exits 1 if a target is
missed.
"""

import itertools
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mmid
from embeddings import embed_inputs
from label_noise import ITEMS_PER_SPEECH, inject_label_noise, inject_speech_label_noise
from mmid.dataset.cleaning.fixed_thresholds import CleaningThresholds, apply_thresholds
from mmid.dataset.cleaning.labels import encode_labels, group_indices
from mmid.dataset.cleaning.reasons import CleaningReason
from mmid.manifest.table import Table
from shared_data import DATA_DIRECTORY, use_shared_models

CORPORA = {"face": DATA_DIRECTORY / "faces/lfw158", "voice": DATA_DIRECTORY / "voices/speechocean128"}
SEEDS = range(5)
NOISE_RATES = (0.05, 0.2, 0.4)
TARGET_NOISE_RATE = 0.2


@dataclass(frozen=True)
class Corpus:
    paths: np.ndarray  # shape (item_count,)
    labels: np.ndarray  # person indices, shape (item_count,)
    embeddings: np.ndarray  # shape (item_count, dimension)


def load_corpus(modality: str) -> Corpus:
    result = embed_inputs(CORPORA[modality], modality)
    paths = np.array([item.segment.path for item in result.items])
    _, labels = encode_labels([item.person for item in result.items])
    return Corpus(paths, labels, result.embeddings)


def run_clean(paths: np.ndarray, labels: np.ndarray, work_directory: Path, **extra_columns: np.ndarray) -> np.ndarray:
    """Return the mask of the items that `mmid clean` rejects."""
    columns = {"path": paths, "person": labels, **extra_columns}
    rows = [dict(zip(columns, map(str, cells), strict=True)) for cells in zip(*columns.values(), strict=True)]
    kept_rows = mmid.clean(Table(list(columns), rows), work_directory / "ok").table.rows
    return ~np.isin(paths, [row["path"] for row in kept_rows])


def search_thresholds(embeddings: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rejection mask of Sandu's (2020) method at each point of a threshold grid."""
    indices_by_person = group_indices(labels)
    cluster_grid = ((0, 1), *itertools.product((0.6, 0.8), (0.15, 0.25)))
    grid = itertools.product((0, 0.3), np.arange(0.15, 0.6, 0.05), cluster_grid)
    for person_mean, item_mean, (cluster_below, cluster_gap) in grid:
        thresholds = CleaningThresholds(person_mean, item_mean, cluster_below, cluster_gap)
        is_rejected = np.zeros(len(labels), bool)
        for indices in indices_by_person:
            is_rejected[indices] = apply_thresholds(embeddings[indices], thresholds) != CleaningReason.NONE
        yield is_rejected


def search_cleanlab(embeddings: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield cleanlab's rejection mask for each regularization strength, label filter and outlier fraction."""
    from cleanlab.filter import find_label_issues
    from cleanlab.outlier import OutOfDistribution
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    inlier_scores = OutOfDistribution({"k": 3}).fit_score(features=embeddings, verbose=False)
    for inverse_regularization in (10, 100):
        classifier = LogisticRegression(C=inverse_regularization)
        probabilities = cross_val_predict(classifier, embeddings, labels, cv=5, method="predict_proba")
        for filter_name in ("prune_by_noise_rate", "confident_learning", "predicted_neq_given"):
            has_issue = find_label_issues(labels, probabilities, filter_by=filter_name, n_jobs=1)
            for outlier_fraction in (0, 0.01, 0.05):
                yield has_issue | (inlier_scores < np.quantile(inlier_scores, outlier_fraction))


def count_errors(is_rejected: np.ndarray, is_mislabeled: np.ndarray) -> np.ndarray:
    """Return the numbers of false accepts (mislabeled but kept) and false rejects (correct but rejected)."""
    return np.array([(is_mislabeled & ~is_rejected).sum(), (~is_mislabeled & is_rejected).sum()])


def compare_methods(
    corpus: Corpus, noise_rate: float, work_directory: Path
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the numbers of mislabeled and correct items, and each method's lowest error counts, over SEEDS."""
    item_counts = np.zeros(2, int)
    error_counts = defaultdict(int)  # by method, shape (grid_size, 2)
    for seed in SEEDS:
        sample = inject_label_noise(corpus.labels, noise_rate, seed)
        item_counts += sample.is_mislabeled.sum(), (~sample.is_mislabeled).sum()
        embeddings = corpus.embeddings[sample.item_indices]
        rejection_masks = {
            "consensus": [run_clean(corpus.paths[sample.item_indices], sample.labels, work_directory)],
            "thresholds": search_thresholds(embeddings, sample.labels),
            "cleanlab": search_cleanlab(embeddings, sample.labels),
        }
        for method, masks in rejection_masks.items():
            error_counts[method] += np.array([count_errors(mask, sample.is_mislabeled) for mask in masks])
    return item_counts, {method: min(counts, key=sum) for method, counts in error_counts.items()}


def measure_speech_noise(corpora: list[Corpus], work_directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the error counts on mislabeled speeches when the modalities are cleaned separately, and jointly."""
    separate_errors, joint_errors = np.zeros(2, int), np.zeros(2, int)
    for seed in SEEDS:
        item_indices, labels, true_labels = inject_speech_label_noise(
            [corpus.labels for corpus in corpora], TARGET_NOISE_RATE, seed
        )
        corpus_paths = [corpus.paths[indices] for corpus, indices in zip(corpora, item_indices, strict=True)]
        speeches = np.arange(len(labels)) // ITEMS_PER_SPEECH
        for paths in corpus_paths:
            is_rejected = run_clean(paths, labels, work_directory, session=speeches, speech=speeches)
            separate_errors += count_errors(is_rejected, labels != true_labels)
        labels, true_labels, speeches = (np.tile(array, len(corpora)) for array in (labels, true_labels, speeches))
        is_rejected = run_clean(np.concatenate(corpus_paths), labels, work_directory, session=speeches, speech=speeches)
        joint_errors += count_errors(is_rejected, labels != true_labels)
    return separate_errors, joint_errors


def format_errors(error_counts: np.ndarray) -> str:
    return f"{error_counts[0]} / {error_counts[1]}"


def main(work_directory: Path) -> bool:
    warnings.simplefilter("ignore")
    use_shared_models(work_directory / "cache")
    corpora = {modality: load_corpus(modality) for modality in CORPORA}
    checks = []
    print(f"false accepts / false rejects, over {len(SEEDS)} seeds")
    for modality, corpus in corpora.items():
        rejection_rate = run_clean(corpus.paths, corpus.labels, work_directory).mean()
        print(f"{modality:5} no noise: {rejection_rate:.2%} of {len(corpus.paths)} rejected")
        checks.append(rejection_rate <= 0.01)
        for noise_rate in NOISE_RATES:
            item_counts, error_counts = compare_methods(corpus, noise_rate, work_directory)
            cells = ", ".join(f"{method} {format_errors(counts)}" for method, counts in error_counts.items())
            false_accept_rate, false_reject_rate = error_counts["consensus"] / item_counts
            print(
                f"{modality:5} {noise_rate:.0%} ({item_counts[0]} / {item_counts[1]}): {cells}; "
                f"{false_accept_rate:.2%} / {false_reject_rate:.2%}"
            )
            if noise_rate == TARGET_NOISE_RATE:
                consensus_total, *baseline_totals = map(sum, error_counts.values())
                checks += [false_accept_rate <= 0.01, false_reject_rate <= 0.015]
                checks.append(consensus_total <= min(baseline_totals) / 5)
    separate_errors, joint_errors = measure_speech_noise(list(corpora.values()), work_directory)
    print(f"mislabeled speeches: separately {format_errors(separate_errors)}, jointly {format_errors(joint_errors)}")
    checks.append(sum(joint_errors) < sum(separate_errors))
    print("all targets met" if all(checks) else "a target was MISSED")
    return all(checks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(Path(directory)))
