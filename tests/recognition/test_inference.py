import pytest

from mmid.errors import MmidError
from mmid.manifest.segment import Segment
from mmid.recognition.inference import group_examples
from mmid.recognition.model import RecognitionModel

FACE, VOICE = Segment("a.jpg", person="007", pair="1"), Segment("a.wav", person="007", pair="1")


def make_model(*modalities):
    return RecognitionModel([], dict.fromkeys(modalities), "softmax", "haar", [], {})


def test_fused_model_groups_pairs_of_one_person():
    ungrouped_segments = [VOICE.replace(person="008"), VOICE.replace(pair=""), FACE.replace(pair="")]
    examples = group_examples(make_model("face", "voice"), [FACE, *ungrouped_segments, VOICE])
    assert examples == [[FACE, VOICE], *([segment] for segment in ungrouped_segments)]


def test_single_modality_model_ignores_pairs_and_other_modality():
    assert group_examples(make_model("face"), [FACE, VOICE, FACE]) == [[FACE], [FACE]]


def test_pair_with_two_faces_is_rejected():
    with pytest.raises(MmidError, match="pair 1 has two faces"):
        group_examples(make_model("face", "voice"), [FACE, FACE])
