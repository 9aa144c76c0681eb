from pathlib import Path

import numpy as np
import pytest

from mmid.embedding.cache import delete_embeddings, get_photo_key, open_embedding_cache

UNIT_VECTOR = np.array([0.6, 0.8], np.float32)


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch):
    monkeypatch.setenv("MMID_CACHE", "cache")


def test_cache_persists_embeddings_and_ignores_corrupt_entries():
    with open_embedding_cache("model") as cache:
        cache.put({"valid": UNIT_VECTOR, "corrupt": 2 * UNIT_VECTOR})
    with open_embedding_cache("model") as cache:
        np.testing.assert_array_equal(cache.get("valid"), UNIT_VECTOR)
        assert cache.get("corrupt") is None
        assert cache.get("missing") is None


def test_corrupt_database_is_replaced():
    Path("cache/embeddings").mkdir(parents=True)
    Path("cache/embeddings/model.sqlite").write_bytes(b"not a database" * 100)
    with open_embedding_cache("model") as cache:
        cache.put({"key": UNIT_VECTOR})
        np.testing.assert_array_equal(cache.get("key"), UNIT_VECTOR)


def test_delete_covers_every_model_and_photo_key():
    content_key, unrelated_key = "face:abc:0.0:inf", "face:def:0.0:inf"
    assert get_photo_key(content_key, "haar") == "face:abc:0.0:inf:haar"
    for cache_name, key in (("first", content_key), ("second", get_photo_key(content_key, "haar"))):
        with open_embedding_cache(cache_name) as cache:
            cache.put({key: UNIT_VECTOR, unrelated_key: UNIT_VECTOR})
    assert delete_embeddings({content_key}, dry_run=True) == 2
    assert delete_embeddings({content_key}, dry_run=False) == 2
    assert delete_embeddings({content_key}, dry_run=True) == 0
    assert delete_embeddings({unrelated_key}, dry_run=True) == 2
