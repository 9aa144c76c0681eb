"""Synthetic embeddings and items for the tests of label cleaning."""

import numpy as np

from mmid.dataset.cleaning.embedding_set import build_embedding_set
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment

DIMENSION = 128
IDENTITY_COUNT = 40


def make_embeddings(identities, noise=0.6, seed=0):
    """Return an L2-normalized embedding near the center of each of `identities`."""
    rng = np.random.default_rng(seed)
    embeddings = rng.standard_normal((IDENTITY_COUNT, DIMENSION))[np.asarray(identities)]
    embeddings += noise * rng.standard_normal(embeddings.shape)
    return (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)


def make_item(index, person, modality="face", fingerprint=None, **fields):
    """Return an item whose file does not exist. By default, items sort by content in the order of `index`."""
    path = f"/media/{index}.{'png' if modality == 'face' else 'wav'}"
    return Item.from_segment(Segment(path, person=person, row_index=index, **fields), fingerprint or f"{index:06}")


def make_embedding_set(labels, identities, modality="face", *, noise=0.6, is_handcrafted=False):
    """Item `index` shows `identities[index]`, has the person `p<labels[index]>`, and is in speech `index`."""
    items = [make_item(index, f"p{label:02}", modality, speech=str(index)) for index, label in enumerate(labels)]
    embeddings = make_embeddings(identities, noise, seed=int(modality == "voice"))
    return build_embedding_set(items, embeddings, is_handcrafted=is_handcrafted)
