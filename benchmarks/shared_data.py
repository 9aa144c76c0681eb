"""Paths of the datasets and model weights that the benchmarks and tests share."""

import os
import sys
from pathlib import Path

SHARED_DIRECTORY = Path(os.environ.get("MMID_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()
DATA_DIRECTORY = SHARED_DIRECTORY / "data"
MODELS_DIRECTORY = SHARED_DIRECTORY / "models"
SITES_DIRECTORY = SHARED_DIRECTORY / "sites"


def use_shared_models(cache_directory: Path) -> None:
    """Set the environment so that mmid loads the shared weights and caches in `cache_directory`."""
    if not DATA_DIRECTORY.is_dir():
        sys.exit(f"{DATA_DIRECTORY} does not exist; set MMID_TEST_DATA to the directory that holds data/ and models/")
    os.environ["MMID_CACHE"] = str(cache_directory)
    os.environ.setdefault("MMID_MODELS", str(MODELS_DIRECTORY))
    os.environ.setdefault("MMID_FACE_MODEL", str(MODELS_DIRECTORY / "mobilefacenet.onnx"))
