"""`mmid clean`: reject the items whose `person` label is wrong."""

from __future__ import annotations

from collections import Counter
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mmid.choices import CleanMethod
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import load_items
from mmid.commands.common.options import InputsArgument, Option, OutputOption, SeedOption, format_flag
from mmid.commands.common.review import (
    SIMILARITY_COLUMNS,
    ReviewConfig,
    embed_by_modality,
    iter_similarity_cells,
    stage_review_page,
)
from mmid.dataset.cleaning.overrides import Override, apply_overrides, parse_overrides
from mmid.errors import UsageError
from mmid.manifest.csv_reader import parse_table
from mmid.manifest.inputs import StrPath, read_excluded_people, read_inputs
from mmid.manifest.segment import Segment
from mmid.manifest.text import format_count, format_names
from mmid.runtime.cluster import use_scheduler
from mmid.runtime.parallel import limit_threads
from mmid.storage.artifacts import HTML_REPORT, INDEX_TABLE, ItemTable, OutputSpec
from mmid.storage.output_directory import open_output_directory
from mmid.storage.result import Result

if TYPE_CHECKING:
    from mmid.dataset.cleaning.embedding_set import EmbeddingSet
    from mmid.dataset.cleaning.result import CleaningResult
    from mmid.reports.review import ModalityReview

REJECTED_FILE = "rejected.csv"

OUTPUT_SPEC = OutputSpec("clean", (INDEX_TABLE, ItemTable(REJECTED_FILE), HTML_REPORT))


def _create_threshold_option(help_text: str) -> Option:
    return Option(help_text, minimum=-1, maximum=1, panel="With --method thresholds (defaults are scaled to the model)")


@dataclass(frozen=True)
class CleanConfig(ReviewConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    method: Annotated[
        str, Option("consensus needs no tuning; thresholds is the method of Sandu (2020).", choices=CleanMethod)
    ] = CleanMethod.CONSENSUS
    person_mean: Annotated[
        float | None, _create_threshold_option("Reject a person whose mean similarity is lower.")
    ] = None
    item_mean: Annotated[
        float | None, _create_threshold_option("Reject an item whose mean similarity is no higher.")
    ] = None
    cluster_below: Annotated[
        float | None, _create_threshold_option("Split a person into two clusters if their mean similarity is lower.")
    ] = None
    cluster_gap: Annotated[
        float | None, _create_threshold_option("Reject the less similar cluster while the two means differ by more.")
    ] = None
    overrides: Annotated[
        StrPath | None, Option("Manual decisions, as saved from report.html. They take precedence.", metavar="FILE")
    ] = None
    seed: SeedOption = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.explicit_thresholds and self.method != CleanMethod.THRESHOLDS:
            raise UsageError(f"{format_flag(next(iter(self.explicit_thresholds)))} needs --method thresholds")

    @property
    def explicit_thresholds(self) -> dict[str, float]:
        thresholds = {
            "person_mean": self.person_mean,
            "item_mean": self.item_mean,
            "cluster_below": self.cluster_below,
            "cluster_gap": self.cluster_gap,
        }
        return {name: value for name, value in thresholds.items() if value is not None}


@define_command(CleanConfig, OUTPUT_SPEC, group=CommandGroup.DATASET, example="mmid clean faces voices -o ok")
def clean(config: CleanConfig) -> Result:
    """Reject faces and voices that are labelled with the wrong person.

    The result holds the kept rows. The others go to `rejected.csv`, with a reason.
    """
    from mmid.dataset.cleaning.result import format_reasons
    from mmid.dataset.cleaning.similarity import compute_similarity_scores
    from mmid.reports.review import ModalityReview

    command_input = read_inputs(config.inputs, config.exclude)
    manifest = command_input.manifest
    embedders = config.create_embedders(manifest)
    overrides = _read_overrides(config.overrides)
    with (
        use_scheduler(config.scheduler),
        limit_threads(config.jobs),
        open_output_directory(config.out, OUTPUT_SPEC, command_input) as output,
    ):
        items = load_items(manifest.segments, output, config.jobs)
        applied = apply_overrides(overrides, items, read_excluded_people(config.exclude))
        if applied.unmatched_count:
            output.notes.append(f"overrides that match no item of this input: {applied.unmatched_count:,}")
        embedding_sets = embed_by_modality(applied.items, embedders, output)

        results = _run_cleaning_method(embedding_sets, config)

        reviews = []
        for embedding_set, result in zip(embedding_sets, results, strict=True):
            scores = compute_similarity_scores(embedding_set.embeddings, embedding_set.labels.person)
            reviews.append(
                ModalityReview(embedding_set, scores, format_reasons(embedding_set, result, applied.reasons))
            )
            output.notes += result.notes
        output.notes += _list_emptied_people_notes(reviews)
        methods = {embedder.model.task: f"{config.method} with {embedder.model.name}" for embedder in embedders}
        kept_segments, rejected_segments = _partition_segments(reviews, methods)
        summary = f"kept {format_count(len(kept_segments), 'item')}, rejected {len(rejected_segments):,}"
        output.stage_table(REJECTED_FILE, manifest.with_segments(rejected_segments, [*SIMILARITY_COLUMNS, "reason"]))
        stage_review_page(output, "Cleaning", summary, reviews, applied.overrides)
        added_columns = [*SIMILARITY_COLUMNS, "removed", "cleaned_by"]
        return output.finish(manifest.with_segments(kept_segments, added_columns, drop=["reason"]), summary)


def _run_cleaning_method(embedding_sets: list[EmbeddingSet], config: CleanConfig) -> list[CleaningResult]:
    from mmid.dataset.cleaning.consensus import clean_by_consensus
    from mmid.dataset.cleaning.fixed_thresholds import clean_by_thresholds

    if config.method == CleanMethod.CONSENSUS:
        return clean_by_consensus(embedding_sets, config.seed)
    return [
        clean_by_thresholds(embedding_set, config.explicit_thresholds, config.seed) for embedding_set in embedding_sets
    ]


def _read_overrides(path: StrPath | None) -> list[Override]:
    if path is None:
        return []
    table = parse_table(Path(path).read_bytes(), str(path), Path(path).parent.resolve(), required_column="decision")
    return parse_overrides(table, str(path))


def _list_emptied_people_notes(reviews: list[ModalityReview]) -> list[str]:
    notes = []
    for review in reviews:
        embedding_set = review.embedding_set
        decisions = zip(embedding_set.items, review.reasons, strict=True)
        emptied_people = set(embedding_set.people) - {item.person for item, reason in decisions if not reason}
        if emptied_people:
            notes.append(f"people with no {embedding_set.modality} left: {format_names(emptied_people)}")
    return notes


def _partition_segments(reviews: list[ModalityReview], methods: dict[str, str]) -> tuple[list[Segment], list[Segment]]:
    """Return the kept and the rejected segments with their new columns, each in the order of the input.

    Args:
        reviews: The decisions on each modality.
        methods: The `cleaned_by` cell of each modality.
    """
    kept_segments, rejected_segments = [], []
    for review in reviews:
        items, method = review.embedding_set.items, methods[review.embedding_set.modality]
        # Stored in `removed`, so that `eval` can report how much of its test data was cleaned.
        rejection_counts = Counter(
            (item.person, item.segment.session) for item, reason in zip(items, review.reasons, strict=True) if reason
        )
        for item, reason, cells in zip(items, review.reasons, iter_similarity_cells(review), strict=True):
            if reason:
                rejected_segments.append(item.segment.with_extra(**cells, reason=reason))
            else:
                removed = str(rejection_counts[item.person, item.segment.session])
                kept_segments.append(item.segment.with_extra(**cells, removed=removed, cleaned_by=method))
    kept_segments.sort(key=lambda segment: segment.row_index)
    rejected_segments.sort(key=lambda segment: segment.row_index)
    return kept_segments, rejected_segments
