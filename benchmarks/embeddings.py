"""Access to mmid's embeddings, which no command prints."""

from pathlib import Path

from mmid.embedding.embedder import Embedder, EmbeddingResult
from mmid.manifest.hashing import compute_fingerprint
from mmid.manifest.inputs import read_inputs
from mmid.manifest.item import Item
from mmid.models.registry import resolve_model
from mmid.runtime.config import RuntimeConfig


def create_embedder(modality: str, device: str = "auto") -> Embedder:
    """Return the embedder that the commands use by default for `modality`."""
    return Embedder(resolve_model(modality, None), resolve_model("detect", None), RuntimeConfig(device, None))


def embed_inputs(path: Path, modality: str, device: str = "auto") -> EmbeddingResult:
    """Embed the items of a manifest or directory, through the embedding cache."""
    segments = read_inputs(path).manifest.segments
    items = [Item.from_segment(segment, compute_fingerprint(segment.path)) for segment in segments]
    return create_embedder(modality, device).embed_items(items)
