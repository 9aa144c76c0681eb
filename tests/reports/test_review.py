import re
from pathlib import Path

import numpy as np

from mmid.dataset.cleaning.similarity import compute_similarity_scores
from mmid.reports.review import MAX_CARDS_PER_SECTION, ModalityReview, render_review_page
from support.embedding_sets import make_embedding_set


def render_voice_review(labels, identities, rejected_indices):
    embedding_set = make_embedding_set(labels, identities, "voice")
    scores = compute_similarity_scores(embedding_set.embeddings, embedding_set.labels.person)
    reasons = ["rejected" if index in rejected_indices else "" for index in range(len(labels))]
    review = ModalityReview(embedding_set, scores, reasons)
    return render_review_page([review], [], Path("/out"), title="Cleaning", summary="", notes=[], failure_count=0)


def test_sections_are_ordered_by_kept_fraction_then_similarity():
    html = render_voice_review([0, 1, 1, 2, 2, 3, 3], [0, 1, 1, 2, 9, 3, 3], rejected_indices={6})
    assert re.findall(r'<details data-person="(\w+)"', html) == ["p03", "p02", "p01", "p00"]


def test_large_section_is_limited_to_maximum_card_count():
    labels = np.zeros(500, int)
    html = render_voice_review(labels, labels, rejected_indices=range(250))
    assert html.count("<audio") == MAX_CARDS_PER_SECTION
    assert re.findall(r"(\d+) of 250", html) == ["133", "67"]
