"""`mmid similarity`: cosine similarities among each person's items."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import load_items
from mmid.commands.common.options import InputsArgument, OutputOption
from mmid.commands.common.review import (
    SIMILARITY_COLUMNS,
    ReviewConfig,
    embed_by_modality,
    iter_similarity_cells,
    stage_review_page,
)
from mmid.manifest.inputs import read_inputs
from mmid.manifest.table import Table, get_relative_path
from mmid.manifest.text import format_count, format_names
from mmid.runtime.cluster import use_scheduler
from mmid.runtime.parallel import limit_threads
from mmid.storage.artifacts import HTML_REPORT, INDEX_TABLE, OutputSpec, PersonFiles, PersonTable
from mmid.storage.file_names import make_safe_names
from mmid.storage.output_directory import OutputDirectory, open_output_directory
from mmid.storage.result import Result

if TYPE_CHECKING:
    import numpy as np

    from mmid.dataset.cleaning.embedding_set import EmbeddingSet

MAX_MATRIX_ITEMS = 1000
PEOPLE_FILE = "people.csv"

OUTPUT_SPEC = OutputSpec(
    "similarity", (INDEX_TABLE, PersonTable(PEOPLE_FILE), PersonFiles("matrices/**/{person}.csv"), HTML_REPORT)
)


@dataclass(frozen=True)
class SimilarityConfig(ReviewConfig):
    inputs: InputsArgument
    out: OutputOption


@define_command(SimilarityConfig, OUTPUT_SPEC, group=CommandGroup.DATASET, example="mmid similarity faces -o scores")
def similarity(config: SimilarityConfig) -> Result:
    """Compute the cosine similarities among each person's items.

    Writes each person's matrix and its mean, and each item's mean and nearest impostor.
    """
    from mmid.dataset.cleaning.similarity import compute_similarity_scores
    from mmid.reports.review import ModalityReview

    command_input = read_inputs(config.inputs, config.exclude)
    manifest = command_input.manifest
    embedders = config.create_embedders(manifest)
    with (
        use_scheduler(config.scheduler),
        limit_threads(config.jobs),
        open_output_directory(config.out, OUTPUT_SPEC, command_input) as output,
    ):
        embedding_sets = embed_by_modality(load_items(manifest.segments, output, config.jobs), embedders, output)
        _stage_matrices(embedding_sets, output)
        output.stage_table(PEOPLE_FILE, _build_people_table(embedding_sets))

        reviews, segments = [], []
        for embedding_set in embedding_sets:
            scores = compute_similarity_scores(embedding_set.embeddings, embedding_set.labels.person)
            # The input can be the `rejected.csv` of `clean`, whose reasons the page then shows.
            reasons = [item.segment.extra.get("reason", "") for item in embedding_set.items]
            review = ModalityReview(embedding_set, scores, reasons)
            reviews.append(review)
            for item, cells in zip(embedding_set.items, iter_similarity_cells(review), strict=True):
                segments.append(item.segment.with_extra(**cells))
        segments.sort(key=lambda segment: segment.row_index)
        person_count = len({segment.person for segment in segments})
        summary = f"{format_count(len(segments), 'item')} of {format_count(person_count, 'person', 'people')}"
        stage_review_page(output, "Similarity", summary, reviews, [])
        return output.finish(manifest.with_segments(segments, SIMILARITY_COLUMNS), summary)


def _build_people_table(embedding_sets: list[EmbeddingSet]) -> Table:
    from mmid.dataset.cleaning.similarity import compute_mean_similarity, format_similarity

    rows = [
        {
            "person": person,
            "name": embedding_set.items[members[0]].segment.name,
            "modality": embedding_set.modality,
            "items": str(len(members)),
            "similarity": format_similarity(compute_mean_similarity(embedding_set.embeddings[members])),
        }
        for embedding_set in embedding_sets
        for person, members in embedding_set.group_by_person().items()
    ]
    return Table(["person", "name", "modality", "items", "similarity"], rows)


def _stage_matrices(embedding_sets: list[EmbeddingSet], output: OutputDirectory) -> None:
    """Stage each person's matrix, with its items in the order of their paths."""
    subsampled_people = set()
    for embedding_set in embedding_sets:
        directory = f"matrices/{embedding_set.modality}" if len(embedding_sets) > 1 else "matrices"
        file_stems = make_safe_names(embedding_set.people)
        paths = [item.path for item in embedding_set.items]
        for person, members in embedding_set.group_by_person().items():
            indices = sorted(members.tolist(), key=paths.__getitem__)
            if len(indices) > MAX_MATRIX_ITEMS:
                indices = [indices[rank * len(indices) // MAX_MATRIX_ITEMS] for rank in range(MAX_MATRIX_ITEMS)]
                subsampled_people.add(person)
            name = f"{directory}/{file_stems[person]}.csv"
            _stage_matrix(output, name, [paths[index] for index in indices], embedding_set.embeddings[indices])
    if subsampled_people:
        names = format_names(subsampled_people)
        output.notes.append(f"matrices subsampled to {MAX_MATRIX_ITEMS} evenly spaced items: {names}")


def _stage_matrix(output: OutputDirectory, name: str, paths: list[str], embeddings: np.ndarray) -> None:
    """Write the CSV text directly and look its cells up, since a run can have tens of millions of them."""
    thousandths = ((embeddings @ embeddings.T).clip(-1, 1) * 1000).round().astype(int)
    cell_rows = _build_cell_lookup()[thousandths + 1000].tolist()
    base_directory = (output.root / name).parent
    lines = [",".join(["path", *map(str, range(1, len(paths) + 1))])]
    for path, cells in zip(paths, cell_rows, strict=True):
        escaped_path = get_relative_path(path, base_directory).replace('"', '""')
        lines.append(f'"{escaped_path}",{",".join(cells)}')
    output.stage_text(name, "\n".join(lines) + "\n")


@cache
def _build_cell_lookup() -> np.ndarray:
    """Return the text of every similarity from -1 to 1, in steps of 0.001."""
    import numpy as np

    from mmid.dataset.cleaning.similarity import format_similarity

    return np.array([format_similarity(thousandths / 1000) for thousandths in range(-1000, 1001)], object)
