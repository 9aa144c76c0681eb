"""The options and steps that `similarity` and `clean` share: embedding, the similarity columns and the review page."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mmid.commands.common.items import require_usable
from mmid.commands.common.options import (
    DetectorOption,
    DeviceConfig,
    FaceModelOption,
    SchedulerOption,
    VoiceModelOption,
)
from mmid.manifest.item import Item
from mmid.manifest.segment import Manifest
from mmid.storage.artifacts import REPORT_FILE
from mmid.storage.output_directory import OutputDirectory

if TYPE_CHECKING:
    from mmid.dataset.cleaning.embedding_set import EmbeddingSet
    from mmid.dataset.cleaning.overrides import Override
    from mmid.embedding.embedder import Embedder
    from mmid.reports.review import ModalityReview

SIMILARITY_COLUMNS = ("similarity", "nearest", "nearest_similarity")


@dataclass(frozen=True, kw_only=True)
class ReviewConfig(DeviceConfig):
    face_model: FaceModelOption = None
    voice_model: VoiceModelOption = None
    detector: DetectorOption = None
    scheduler: SchedulerOption = None

    def create_embedders(self, manifest: Manifest) -> list[Embedder]:
        from mmid.embedding.embedder import create_embedders

        return create_embedders(manifest, self.face_model, self.voice_model, self.detector, self.runtime)


def embed_by_modality(items: list[Item], embedders: list[Embedder], output: OutputDirectory) -> list[EmbeddingSet]:
    """Return a set for each modality that has a usable item. Failures are reported to `output`."""
    from mmid.dataset.cleaning.embedding_set import build_embedding_set

    embedding_sets = []
    for embedder in embedders:
        result = embedder.embed_items(items)
        output.add_failures(result.failures)
        if result.items:
            is_handcrafted = embedder.model.is_handcrafted
            embedding_sets.append(build_embedding_set(result.items, result.embeddings, is_handcrafted=is_handcrafted))
    require_usable(embedding_sets, output)
    return embedding_sets


def iter_similarity_cells(review: ModalityReview) -> Iterator[dict[str, str]]:
    """Yield the cells of `SIMILARITY_COLUMNS` for each item."""
    from mmid.dataset.cleaning.similarity import format_similarity

    scores, people = review.scores, review.embedding_set.people
    for genuine, nearest_impostor, impostor in zip(
        scores.genuine.tolist(), scores.nearest_impostor.tolist(), scores.impostor.tolist(), strict=True
    ):
        yield {
            "similarity": format_similarity(genuine),
            "nearest": people[nearest_impostor] if nearest_impostor >= 0 else "",
            "nearest_similarity": format_similarity(impostor),
        }


def stage_review_page(
    output: OutputDirectory, title: str, summary: str, reviews: list[ModalityReview], overrides: list[Override]
) -> None:
    from mmid.reports.review import render_review_page

    html = render_review_page(
        reviews,
        overrides,
        output.root,
        title=title,
        summary=summary,
        notes=output.notes,
        failure_count=len(output.failures),
    )
    output.stage_text(REPORT_FILE, html)
