"""The files that define a trained model: `model.json`, its safetensors weights and its backbone files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mmid.errors import MmidError
from mmid.manifest.hashing import compute_sha256
from mmid.manifest.inputs import StrPath

if TYPE_CHECKING:
    import numpy as np

    from mmid.storage.output_directory import OutputDirectory

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
CUSTOM_BACKBONE_FILE = "backbone.onnx"
TRAINING_SAMPLES_KEY = "trained_on"  # in `model.json`, for every kind of model

Description = dict[str, Any]  # the JSON of `model.json`
Tensors: TypeAlias = "dict[str, np.ndarray]"


def get_finetuned_file_name(modality: str) -> str:
    return f"{modality}-backbone.safetensors"


def stage_model(output: OutputDirectory, description: Description, tensors: Tensors, best_epoch: int) -> None:
    """Stage the weights, and `description` after the format version and the weights' checksum."""
    import numpy as np
    from safetensors.numpy import save

    weights_path = output.stage_file(WEIGHTS_FILE)
    weights_path.write_bytes(save({name: np.asarray(array, order="C") for name, array in tensors.items()}))
    header = {"format": FORMAT_VERSION, "weights_sha256": compute_sha256(weights_path), "kept_epoch": best_epoch}
    output.stage_text(DESCRIPTION_FILE, json.dumps(header | description, indent=1, ensure_ascii=False))


@contextmanager
def read_model_directory(path: StrPath) -> Iterator[tuple[Description, Tensors]]:
    """Yield a model's description and verified tensors.

    A `ValueError`, `KeyError` or `TypeError` within the block, which includes msgspec's validation errors, is
    reported as a damaged model.
    """
    from msgspec import ValidationError
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    root = Path(path)
    if not (root / DESCRIPTION_FILE).is_file():
        raise MmidError(f"{path} is not a model: it has no {DESCRIPTION_FILE}. Give the -o of a training command")
    try:
        description = json.loads((root / DESCRIPTION_FILE).read_bytes())
        if description["format"] > FORMAT_VERSION:
            raise MmidError(f"{path} was written by a newer mmid; upgrade to use it")
        if compute_sha256(root / WEIGHTS_FILE) != description["weights_sha256"]:
            raise ValueError(f"{WEIGHTS_FILE} does not have the checksum in {DESCRIPTION_FILE}")
        yield description, load_file(root / WEIGHTS_FILE)
    except (ValueError, KeyError, TypeError, ValidationError, SafetensorError, FileNotFoundError) as error:
        raise MmidError(f"the model in {path} is damaged ({error}); train it again") from None
