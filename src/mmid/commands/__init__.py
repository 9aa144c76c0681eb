"""One module per command, with its config, its artifacts and its I/O."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmid.commands.common.definition import Command

# Command name -> module in this package and function in that module, in the order of `mmid --help`.
# A module is imported on first use, so that a command pays only for its own imports.
COMMANDS = {
    "crawl": ("crawl", "crawl"),
    "split": ("split", "split"),
    "extract-faces": ("extract_faces", "extract_faces"),
    "vad": ("vad", "vad"),
    "similarity": ("similarity", "similarity"),
    "clean": ("clean", "clean"),
    "derive": ("derive", "derive"),
    "export": ("export", "export"),
    "forget": ("forget", "forget"),
    "train-face": ("train_face", "train_face"),
    "train-voice": ("train_voice", "train_voice"),
    "fuse": ("fuse", "fuse"),
    "eval": ("evaluate", "evaluate"),
    "predict": ("predict", "predict"),
    "identify": ("identify", "identify"),
    "train-slr": ("train_slr", "train_slr"),
    "models list": ("models", "list_models"),
    "models pull": ("models", "pull_models"),
}


def load_command(name: str) -> "Command":
    from mmid.commands.common.definition import COMMAND_BY_FUNCTION

    module_name, function_name = COMMANDS[name]
    return COMMAND_BY_FUNCTION[getattr(import_module(f"{__name__}.{module_name}"), function_name)]
