"""Speaker assignment on synthetic embeddings. Axes 0 and 1 are the enrolled identities, and axis 2 an impostor."""

import numpy as np
import pytest

from mmid.embedding.recording_embedder import TimedEmbeddings
from mmid.recognition import speaker_assignment
from mmid.recognition.gallery import Gallery, GalleryThresholds
from mmid.recognition.model import ModalityBranch, RecognitionModel
from mmid.recognition.speaker_assignment import UNKNOWN_IDENTITY, assign_speakers

FIRST, SECOND, IMPOSTOR = np.eye(3)
NO_EMBEDDINGS = TimedEmbeddings(np.zeros(0), np.zeros(0), np.zeros((0, 0)))


def make_model(*modalities):
    """A score is the cosine similarity minus 0.8."""
    branch = ModalityBranch(None, None, Gallery(np.array([FIRST, SECOND]), GalleryThresholds(0.0, 0.8, 1.0)))
    return RecognitionModel(["first", "second"], dict.fromkeys(modalities, branch), "softmax", "haar", [], {})


def make_speech_windows(embeddings, starts=None):
    """Windows of one second, which are consecutive by default."""
    starts = np.arange(len(embeddings), dtype=float) if starts is None else np.array(starts, float)
    return TimedEmbeddings(starts, starts + 1, np.array(embeddings))


def make_faces(embeddings):
    times = np.arange(len(embeddings)) + 0.5
    return TimedEmbeddings(times, times, np.array(embeddings))


def make_voice(similarity):
    """Return a unit vector with the given cosine similarity to the first identity."""
    return similarity * FIRST + (1 - similarity**2) ** 0.5 * IMPOSTOR


def get_turns(model, speech, faces=NO_EMBEDDINGS):
    return [(*turn.interval, turn.identity_index) for turn in assign_speakers(model, speech, faces)]


def test_no_speech_gives_no_turn():
    assert get_turns(make_model("voice"), NO_EMBEDDINGS) == []


@pytest.mark.parametrize("batch_size", [4, 1024])
def test_speaker_changes_split_turns_and_impostor_is_unknown(monkeypatch, batch_size):
    monkeypatch.setattr(speaker_assignment, "SCORING_BATCH_SIZE", batch_size)
    speech = make_speech_windows([FIRST] * 5 + [SECOND] * 5 + [IMPOSTOR] * 10)
    assert get_turns(make_model("voice"), speech) == [(0, 5, 0), (5, 10, 1), (10, 20, UNKNOWN_IDENTITY)]


def test_single_outlier_window_does_not_split_turn():
    speech = make_speech_windows([FIRST] * 5 + [SECOND] + [FIRST] * 5)
    assert get_turns(make_model("voice"), speech) == [(0, 11, 0)]


def test_long_silence_ends_turn():
    speech = make_speech_windows([FIRST] * 3, starts=[0, 3, 10])
    assert get_turns(make_model("voice"), speech) == [(0, 4, 0), (10, 11, 0)]


@pytest.mark.parametrize(
    ("voice_similarity", "face", "expected_identity"),
    [
        pytest.param(0.6, SECOND, UNKNOWN_IDENTITY, id="weak voice is rejected"),
        pytest.param(0.6, FIRST, 0, id="matching face confirms weak voice"),
        pytest.param(0.75, SECOND, 0, id="cutaway has no effect"),
        pytest.param(0.75, IMPOSTOR, UNKNOWN_IDENTITY, id="unknown face rejects marginal voice"),
    ],
)
def test_faces_adjust_voice_score(voice_similarity, face, expected_identity):
    speech = make_speech_windows([make_voice(voice_similarity)] * 4)
    assert get_turns(make_model("face", "voice"), speech, make_faces([face] * 4)) == [(0, 4, expected_identity)]


def test_face_model_labels_speech_with_person_on_screen():
    speech = make_speech_windows(np.zeros((20, 0)))
    assert get_turns(make_model("face"), speech, make_faces([FIRST] * 10 + [SECOND] * 10)) == [(0, 10, 0), (10, 20, 1)]
    assert get_turns(make_model("face"), speech) == [(0, 20, UNKNOWN_IDENTITY)]
