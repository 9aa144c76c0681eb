"""Labelled faces and voices from a parliament's videos. Each command is one function of this module."""

from typing import TYPE_CHECKING, Any

from mmid.commands import COMMANDS, load_command
from mmid.errors import MmidError, TryLater, UsageError

if TYPE_CHECKING:
    from mmid.commands.clean import clean
    from mmid.commands.crawl import crawl
    from mmid.commands.derive import derive
    from mmid.commands.evaluate import evaluate
    from mmid.commands.export import export
    from mmid.commands.extract_faces import extract_faces
    from mmid.commands.forget import forget
    from mmid.commands.fuse import fuse
    from mmid.commands.identify import identify
    from mmid.commands.models import list_models, pull_models
    from mmid.commands.predict import predict
    from mmid.commands.similarity import similarity
    from mmid.commands.split import split
    from mmid.commands.train_face import train_face
    from mmid.commands.train_slr import train_slr
    from mmid.commands.train_voice import train_voice
    from mmid.commands.vad import vad

__all__ = [
    "MmidError",
    "TryLater",
    "UsageError",
    "clean",
    "crawl",
    "derive",
    "evaluate",
    "export",
    "extract_faces",
    "forget",
    "fuse",
    "identify",
    "list_models",
    "predict",
    "pull_models",
    "similarity",
    "split",
    "train_face",
    "train_slr",
    "train_voice",
    "vad",
]


def __getattr__(name: str) -> Any:
    for command_name, (_, function_name) in COMMANDS.items():
        if function_name == name:
            return load_command(command_name).function
    raise AttributeError(f"module 'mmid' has no attribute {name!r}")
