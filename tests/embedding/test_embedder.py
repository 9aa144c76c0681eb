from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmid.embedding.array_embedder import normalize_item_output
from mmid.embedding.embedder import Embedder
from mmid.errors import ItemError
from mmid.manifest.hashing import compute_fingerprint
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.models.registry import resolve_model
from mmid.runtime.config import RuntimeConfig
from support.media import make_portrait, make_silence, make_speech, save_audio, save_image


class RandomGain:
    cache_id = "gain"

    def apply(self, array):
        return array * np.random.default_rng(0).random(len(array), np.float32)


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch):
    monkeypatch.setenv("MMID_CACHE", "cache")


def make_embedder(modality, model_name):
    return Embedder(resolve_model(modality, model_name), resolve_model("detect", "haar"), RuntimeConfig("cpu", 1))


def make_item(path):
    return Item.from_segment(Segment(str(path.resolve())), compute_fingerprint(str(path)))


def test_cache_names_match_stored_format():
    assert make_embedder("voice", "campplus").cache_name == "5e570c9fdbac10315e3b6cb3331b3b9b"
    embedder = make_embedder("voice", "mfcc")
    assert embedder.cache_name == "d67dc6a715b8e169786c7300fd16a94c"
    assert replace(embedder, augmentation=RandomGain()).cache_name == "26cb115ed8183ef3be77d8ad2f124259"


def test_embed_items_keeps_order_returns_failures_and_ignores_other_modality():
    paths = [
        save_audio("speech.wav", make_speech(0)),
        save_audio("silence.wav", make_silence(1)),
        save_image("face.png", make_portrait(0)),
        save_audio("short.wav", make_speech(1)[:20000]),
    ]
    items = [make_item(path) for path in paths]
    result = make_embedder("voice", "mfcc").embed_items(items)
    assert result.items == [items[0], items[3]]
    np.testing.assert_allclose(np.linalg.norm(result.embeddings, axis=1), 1, atol=1e-6)
    assert [(segment, error.code) for segment, error in result.failures] == [(items[1].segment, "silent_audio")]


def test_cached_embedding_needs_no_file_and_is_separate_from_augmented_one():
    item = make_item(save_audio("speech.wav", make_speech()))
    embedder = make_embedder("voice", "mfcc")
    expected = embedder.embed_items([item]).embeddings
    assert not np.allclose(replace(embedder, augmentation=RandomGain()).embed_items([item]).embeddings, expected)
    Path("speech.wav").unlink()
    np.testing.assert_array_equal(embedder.embed_items([item]).embeddings, expected)


def test_item_and_array_embeddings_agree():
    for embedder, path in (
        (make_embedder("voice", "mfcc"), save_audio("speech.wav", make_speech())),
        (make_embedder("face", "hog"), save_image("face.png", make_portrait(0))),
    ):
        item = make_item(path)
        array_embeddings = embedder.create_array_embedder().embed([embedder.create_input_reader()(item)])
        np.testing.assert_allclose(embedder.embed_items([item]).embeddings, array_embeddings, atol=1e-6)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_zero_or_non_finite_output_fails_the_item(value):
    with pytest.raises(ItemError, match="zero or non-finite"):
        normalize_item_output(np.full(4, value, np.float32))
