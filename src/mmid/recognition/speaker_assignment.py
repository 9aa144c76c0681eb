"""Assignment of speaker turns to enrolled identities, from the embeddings of speech windows and faces.

The voice decides, and faces only adjust its score. All scores are those of `Gallery.compute_scores`: 0 is the
acceptance threshold, and the unit is the distance from the impostor median to the genuine median.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mmid.embedding.vectors import l2_normalize
from mmid.manifest.interval import Interval

if TYPE_CHECKING:
    from mmid.embedding.recording_embedder import TimedEmbeddings
    from mmid.recognition.model import RecognitionModel

UNKNOWN_IDENTITY = -1

# A window, or a pair of windows, is shorter than the clips that calibrated the threshold, and scores lower.
WINDOW_SCORE_OFFSET = 0.7
WINDOW_PAIR_SCORE_OFFSET = 0.12

MIN_PAUSE_SECONDS = 0.3
SPEAKER_CHANGE_COST_AFTER_PAUSE = 0.35
SPEAKER_CHANGE_COST_WITHOUT_PAUSE = 0.7
MAX_TURN_GAP_SECONDS = 3.0  # a longer silence ends a turn

MAX_FACE_DISTANCE_SECONDS = 2.0  # between a window and the face that scores it
NO_FACE_SCORE = -SPEAKER_CHANGE_COST_AFTER_PAUSE / 3
UNKNOWN_FACE_PENALTY = 0.35
# The bonus for a matching face is interpolated over the logarithm of the gallery size. In a small gallery, the
# threshold is only just above an impostor's voice score, so a large bonus would cause false accepts.
FACE_BONUS_GALLERY_SIZES = (4, 64)
FACE_BONUSES = (0.15, 0.55)

SCORING_BATCH_SIZE = 1024  # windows; bounds the size of the score matrix


@dataclass(frozen=True)
class SpeakerTurn:
    interval: Interval[float]  # seconds
    identity_index: int  # in the model's labels, or UNKNOWN_IDENTITY
    score: float  # of the best identity; positive if it was accepted

    @property
    def is_identified(self) -> bool:
        return self.identity_index != UNKNOWN_IDENTITY


def assign_speakers(model: RecognitionModel, speech: TimedEmbeddings, faces: TimedEmbeddings) -> list[SpeakerTurn]:
    """Segment the speech windows into turns, and identify the speaker of each."""
    window_count = len(speech.starts)
    if not window_count:
        return []
    preceding_gaps = speech.starts - np.concatenate([[-np.inf], speech.ends[:-1]])
    change_costs = np.where(
        preceding_gaps >= MIN_PAUSE_SECONDS, SPEAKER_CHANGE_COST_AFTER_PAUSE, SPEAKER_CHANGE_COST_WITHOUT_PAUSE
    )
    states = _decode_viterbi_path(model, speech, faces, change_costs)
    is_after_long_gap = preceding_gaps > MAX_TURN_GAP_SECONDS
    boundaries = np.flatnonzero((np.diff(states) != 0) | is_after_long_gap[1:]) + 1

    turns: list[SpeakerTurn] = []
    for windows in Interval(0, window_count).split_at(boundaries.tolist()):
        turn = _identify_turn(model, speech, faces, windows)
        if turns and turns[-1].identity_index == turn.identity_index and not is_after_long_gap[windows.start]:
            previous = turns.pop()
            merged_interval = Interval(previous.interval.start, turn.interval.end)
            turn = SpeakerTurn(merged_interval, turn.identity_index, max(previous.score, turn.score))
        turns.append(turn)
    return turns


def _decode_viterbi_path(
    model: RecognitionModel, speech: TimedEmbeddings, faces: TimedEmbeddings, change_costs: np.ndarray
) -> np.ndarray:
    """Return the best state of each window. The states are the identities, then "unknown", which always scores 0."""
    path_scores = np.zeros(len(model.labels) + 1)
    # A state is reached from itself or from the best previous state, so its backpointer is a single bit.
    best_previous_states, is_change_bits = [], []
    for offset in range(0, len(change_costs), SCORING_BATCH_SIZE):
        batch = slice(offset, offset + SCORING_BATCH_SIZE)
        state_scores = np.pad(_score_windows(model, speech, faces, batch), ((0, 0), (0, 1)))
        for window_scores, change_cost in zip(state_scores, change_costs[batch], strict=True):
            score_after_change = path_scores.max() - change_cost
            best_previous_states.append(int(path_scores.argmax()))
            is_change_bits.append(np.packbits(path_scores < score_after_change))
            path_scores = np.maximum(path_scores, score_after_change) + window_scores

    states = np.empty(len(change_costs), int)
    state = int(path_scores.argmax())
    for window_index in reversed(range(len(states))):
        states[window_index] = state
        if np.unpackbits(is_change_bits[window_index])[state]:
            state = best_previous_states[window_index]
    return states


def _score_windows(
    model: RecognitionModel, speech: TimedEmbeddings, faces: TimedEmbeddings, batch: slice
) -> np.ndarray:
    """Score windows by voice or, without a voice model, by the nearest face. Shape (window_count, identity_count)."""
    if "voice" in model.branches:
        return np.asarray(
            model.branches["voice"].gallery.compute_scores(speech.embeddings[batch]) + WINDOW_SCORE_OFFSET
        )
    centers = (speech.starts[batch] + speech.ends[batch]) / 2
    if not len(faces.starts):
        return np.full((len(centers), len(model.labels)), -1.0)
    nearest_faces = np.searchsorted((faces.starts[1:] + faces.starts[:-1]) / 2, centers)
    has_face = abs(faces.starts[nearest_faces] - centers) <= MAX_FACE_DISTANCE_SECONDS
    face_scores = model.branches["face"].gallery.compute_scores(faces.embeddings[nearest_faces])
    return np.where(has_face[:, None], face_scores, NO_FACE_SCORE)


def _identify_turn(
    model: RecognitionModel, speech: TimedEmbeddings, faces: TimedEmbeddings, windows: Interval[int]
) -> SpeakerTurn:
    """Identify the one speaker of a range of window indices, from all of its speech and faces."""
    interval = Interval(float(speech.starts[windows.start]), float(speech.ends[windows.end - 1]))
    if "voice" in model.branches:
        scores = _score_voice(model, speech.embeddings[windows.start : windows.end])
        face_scores = _score_faces(model, faces, interval)
        if face_scores is not None:
            scores = scores + _compute_face_adjustments(face_scores)
    else:
        padding = MAX_FACE_DISTANCE_SECONDS / 2
        face_scores = _score_faces(model, faces, Interval(interval.start - padding, interval.end + padding))
        scores = np.full(1, -1.0) if face_scores is None else np.median(face_scores, 0)
    best_score = float(scores.max())
    return SpeakerTurn(interval, int(scores.argmax()) if best_score > 0 else UNKNOWN_IDENTITY, best_score)


def _score_voice(model: RecognitionModel, embeddings: np.ndarray) -> np.ndarray:
    """Score a turn's windows in adjacent pairs, which approximate the training clips. Shape (identity_count,)."""
    pair_embeddings = l2_normalize(embeddings[1:] + embeddings[:-1]) if len(embeddings) > 1 else embeddings
    scores = model.branches["voice"].gallery.compute_scores(pair_embeddings.mean(0, keepdims=True))
    return np.asarray(scores[0] + WINDOW_PAIR_SCORE_OFFSET)


def _score_faces(model: RecognitionModel, faces: TimedEmbeddings, interval: Interval[float]) -> np.ndarray | None:
    """Score the faces within `interval`. Shape (face_count, identity_count), or None if there is no face."""
    start_index, end_index = np.searchsorted(faces.starts, interval)
    if start_index >= end_index:
        return None
    return model.branches["face"].gallery.compute_scores(faces.embeddings[start_index:end_index])


def _compute_face_adjustments(face_scores: np.ndarray) -> np.ndarray:
    """Compute what a turn's faces add to each identity's voice score. Shape (identity_count,).

    An identity that is on screen gets a bonus, in full if it matches half of the faces. An unknown face penalizes
    all other identities. Another enrolled person's face does not, because it is probably a cutaway.
    """
    identity_count = face_scores.shape[1]
    max_bonus = np.interp(np.log(identity_count), np.log(FACE_BONUS_GALLERY_SIZES), FACE_BONUSES)
    presence = np.minimum((face_scores > 0).mean(0) * 2, 1)
    unknown_fraction = (face_scores.max(1) <= 0).mean()
    return np.asarray(np.where(presence > 0, max_bonus * presence, -UNKNOWN_FACE_PENALTY * unknown_fraction))
