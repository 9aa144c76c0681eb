"""The review page of `similarity` and `clean`: each person's items and plots, with menus for overrides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from mmid.dataset.cleaning.embedding_set import EmbeddingSet
from mmid.dataset.cleaning.overrides import Override
from mmid.dataset.cleaning.similarity import SimilarityScores, format_similarity
from mmid.manifest.timestamps import format_seconds
from mmid.media.image import encode_palette_png
from mmid.reports.page import MediaCard, create_media_card, encode_data_url, render_page

EXPANDED_SECTION_COUNT = 10
# These limits keep the page under about 20 MB. Images beyond the first limit are linked instead of embedded.
MAX_EMBEDDED_IMAGES = 2000
MAX_CARDS = 40_000
MIN_CARDS_PER_SECTION = 16
MAX_CARDS_PER_SECTION = 200
REFERENCE_CARD_COUNT = 3  # the most similar kept items, always shown for comparison
MAX_PLOTTED_ITEMS = 48
MAX_HISTOGRAM_BINS = 10

_HEATMAP_PALETTE = np.linspace((255, 255, 255), (8, 48, 107), 32).astype(np.uint8)


@dataclass(frozen=True)
class ModalityReview:
    """One modality's items, with their scores and decisions."""

    embedding_set: EmbeddingSet
    scores: SimilarityScores
    reasons: Sequence[str]  # the rejection reason of each item; empty for a kept one


@dataclass(frozen=True)
class _PersonSection:
    """One person in one modality."""

    review: ModalityReview
    person: str
    name: str
    kept_indices: list[int]  # both in descending order of similarity
    rejected_indices: list[int]
    mean_similarity: float  # NaN for a single item

    @property
    def item_count(self) -> int:
        return len(self.kept_indices) + len(self.rejected_indices)

    @property
    def modality(self) -> str:
        return self.review.embedding_set.modality


@dataclass(frozen=True)
class _ItemCard:
    item_id: str
    nearest_impostor: str
    media: MediaCard


@dataclass(frozen=True)
class _SectionContent:
    """The cards and plots of a `_PersonSection`."""

    rejected_cards: list[_ItemCard]
    kept_cards: list[_ItemCard]
    heatmap_url: str  # a data URL of the similarity matrix
    kept_path: str  # SVG paths of the points in the PCA plot
    rejected_path: str


@dataclass(frozen=True)
class _HistogramBin:
    label: str
    count: int
    height: float  # relative to the highest bin


class _CardFactory:
    """Creates item cards, and embeds the images of the first `MAX_EMBEDDED_IMAGES`."""

    def __init__(self, output_root: Path) -> None:
        self._output_root = output_root
        self._image_count = 0

    def create_card(self, review: ModalityReview, item_index: int) -> _ItemCard:
        item = review.embedding_set.items[item_index]
        if item.modality == "face":
            self._image_count += 1
        caption = f"{format_similarity(review.scores.genuine[item_index])} {review.reasons[item_index]}".strip()
        embed_image = self._image_count <= MAX_EMBEDDED_IMAGES
        media = create_media_card(item.segment, caption, self._output_root, embed_image=embed_image)
        impostor = review.scores.nearest_impostor[item_index]
        return _ItemCard(item.id, review.embedding_set.people[impostor] if impostor >= 0 else "", media)


def render_review_page(
    reviews: list[ModalityReview],
    overrides: list[Override],
    output_root: Path,
    *,
    title: str,
    summary: str,
    notes: Sequence[str],
    failure_count: int,
) -> str:
    """Render the page for `output_root`. Its menus start from `overrides`, and it saves them with the new ones."""
    sections = [section for review in reviews for section in _build_sections(review)]
    sections.sort(key=_get_sort_key)
    card_limit = min(max(MAX_CARDS // len(sections), MIN_CARDS_PER_SECTION), MAX_CARDS_PER_SECTION)
    card_factory = _CardFactory(output_root)
    section_contents = [_build_section_content(section, card_factory, card_limit) for section in sections]
    histograms = {
        modality: _compute_histogram(
            [len(section.kept_indices) for section in sections if section.modality == modality]
        )
        for modality in sorted({section.modality for section in sections})
    }
    return render_page(
        "review.html",
        title=title,
        summary=summary,
        notes=notes,
        failure_count=failure_count,
        script="review.js",
        sections=list(zip(sections, section_contents, strict=True)),
        histograms=histograms,
        overrides=[_serialize_override(override) for override in overrides],
        expanded_section_count=EXPANDED_SECTION_COUNT,
    )


def _build_sections(review: ModalityReview) -> list[_PersonSection]:
    embedding_set = review.embedding_set
    # Rounded as displayed, so that differences too small to show do not affect the order.
    similarities = [round(similarity, 3) for similarity in review.scores.genuine.tolist()]
    sections = []
    for person, member_array in embedding_set.group_by_person().items():
        members = member_array.tolist()
        ranking = sorted(members, key=lambda index: -similarities[index])
        section = _PersonSection(
            review,
            person,
            name=embedding_set.items[members[0]].segment.name,
            kept_indices=[index for index in ranking if not review.reasons[index]],
            rejected_indices=[index for index in ranking if review.reasons[index]],
            mean_similarity=fmean(similarities[index] for index in members),
        )
        sections.append(section)
    return sections


def _get_sort_key(section: _PersonSection) -> tuple[float, float, str]:
    """Order by the fraction of kept items, then by mean similarity, so that likely label errors come first."""
    mean_similarity = 1 if math.isnan(section.mean_similarity) else section.mean_similarity
    return len(section.kept_indices) / section.item_count, mean_similarity, section.person


def _select_card_indices(section: _PersonSection, card_limit: int) -> tuple[list[int], list[int]]:
    """Select at most `card_limit` items: the most similar rejected ones, and the least similar kept ones."""
    kept_indices = section.kept_indices[::-1]
    rejected_indices = section.rejected_indices[: max(card_limit - len(kept_indices), card_limit * 2 // 3)]
    kept_limit = card_limit - len(rejected_indices)
    if len(kept_indices) > kept_limit:
        kept_indices = kept_indices[: kept_limit - REFERENCE_CARD_COUNT] + kept_indices[-REFERENCE_CARD_COUNT:]
    return rejected_indices, kept_indices


def _build_section_content(section: _PersonSection, card_factory: _CardFactory, card_limit: int) -> _SectionContent:
    rejected_indices, kept_indices = _select_card_indices(section, card_limit)
    stride = math.ceil(section.item_count / MAX_PLOTTED_ITEMS)
    plotted_indices = (section.kept_indices + section.rejected_indices)[::stride]
    embeddings = section.review.embedding_set.embeddings[plotted_indices]
    is_rejected = np.array([bool(section.review.reasons[index]) for index in plotted_indices])
    heatmap = encode_palette_png((embeddings @ embeddings.T).clip(0, 1), _HEATMAP_PALETTE)
    points = _project_by_pca(embeddings)
    return _SectionContent(
        rejected_cards=[card_factory.create_card(section.review, index) for index in rejected_indices],
        kept_cards=[card_factory.create_card(section.review, index) for index in kept_indices],
        heatmap_url=encode_data_url("png", heatmap),
        kept_path=_format_svg_points(points[~is_rejected]),
        rejected_path=_format_svg_points(points[is_rejected]),
    )


def _project_by_pca(embeddings: np.ndarray) -> np.ndarray:
    """Project onto the first two principal components, at one scale for all people.

    Returns:
        Coordinates in a view box of 100 by 100, shape (item_count, 2).
    """
    centered = (embeddings - embeddings.mean(0)).astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(centered @ centered.T)
    components = eigenvectors * np.sqrt(eigenvalues.clip(0))  # in ascending order of variance
    points = np.pad(components, ((0, 0), (1, 0)))[:, [-1, -2]]  # a single item has only one component
    return np.asarray(((points - (points.max(0) + points.min(0)) / 2) * 60 + 50).clip(3, 97))


def _format_svg_points(points: np.ndarray) -> str:
    """Return a path of zero-length lines, which round line caps draw as dots."""
    return "".join(f"M{x:.0f} {y:.0f}h0" for x, y in points)


def _compute_histogram(item_counts: list[int]) -> list[_HistogramBin]:
    min_count, max_count = min(item_counts), max(item_counts)
    bin_width = (max_count - min_count) // MAX_HISTOGRAM_BINS + 1
    bin_counts = np.bincount([(item_count - min_count) // bin_width for item_count in item_counts])
    return [
        _HistogramBin(f"{bin_start}" if bin_width == 1 else f"{bin_start}+", count, round(count / bin_counts.max(), 3))
        for bin_start, count in zip(range(min_count, max_count + 1, bin_width), bin_counts.tolist(), strict=True)
    ]


def _serialize_override(override: Override) -> dict[str, str]:
    """Return the cells that `review.js` saves, and the original label of a relabeled item."""
    return {
        "item": override.item_id,
        "decision": override.decision.value,
        "person": override.person,
        "file": override.file_name,
        "path": override.path,
        "start": format_seconds(override.start),
        "end": format_seconds(override.end),
        "originalPerson": override.original_person,
    }
