from pathlib import Path

import pytest

from mmid.choices import Optimizer
from mmid.errors import UsageError
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.models.registry import MODELS
from mmid.training.finetuning_config import compute_run_key, resolve_finetuning_config


def test_published_frozen_backbone_needs_no_finetuning():
    assert resolve_finetuning_config(MODELS["campplus"], epochs=0) is None
    assert resolve_finetuning_config(MODELS["campplus"], unfreeze=0) is None


def test_backbone_without_published_weights_trains_all_layers_unless_weights_are_set():
    assert resolve_finetuning_config(MODELS["vggvox"]).unfreeze == "all"
    assert resolve_finetuning_config(MODELS["vggvox"], weights="initial.pt").unfreeze == "bn"


def test_random_initialization_is_rejected_for_an_onnx_backbone():
    with pytest.raises(UsageError, match="random initialisation"):
        resolve_finetuning_config(MODELS["sface"], weights="none")


def test_stored_keys_are_stable():
    """The expected digests were computed by release 086e81b."""
    assert resolve_finetuning_config(MODELS["vggvox"]).compute_cache_id() == "b0a8ff3872ebd92fe5f51cdc3a6c8d00"
    assert resolve_finetuning_config(MODELS["facenet"]).compute_cache_id() == "ced67542aa933e13f58218fd551fbf47"

    Path("initial.pt").write_bytes(b"weights")
    overrides = {
        "optimizer": Optimizer.SGD,
        "learning_rate": 3,
        "learning_rate_decay": 0,
        "weight_decay": 0.5,
        "batch_size": 4,
        "early_stopping_patience": 2,
    }
    spec = MODELS["campplus"]
    config = resolve_finetuning_config(
        spec, unfreeze=2, weights="initial.pt", augment=True, epochs=7, overrides=overrides, seed=9
    )
    assert config.compute_cache_id() == "7ac812754c7b3361a7efeadf9728d23f"
    samples = [
        (Item.from_segment(Segment("/a.wav", person="p1"), "aa"), "train"),
        (Item.from_segment(Segment("/b.wav", person="p2"), "bb"), "val"),
    ]
    assert compute_run_key(spec, "haar", "auto", config, samples) == "8c5230c5561741d3bb375eee751fa527"
