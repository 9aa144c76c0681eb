"""`mmid models list` and `mmid models pull`: show the registered models, and download their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import CommandConfig, Option
from mmid.errors import UsageError
from mmid.manifest.table import Row, Table
from mmid.manifest.text import format_count
from mmid.models.downloads import find_weights, get_weights_path
from mmid.models.registry import MODELS, TASKS
from mmid.models.spec import ModelSpec
from mmid.storage.result import Result

TERMINAL_COLUMNS = ("name", "job", "default", "status", "licence")
COLUMNS = (*TERMINAL_COLUMNS, "origin", "sha256", "file")


@dataclass(frozen=True)
class ListModelsConfig(CommandConfig):
    pass


@dataclass(frozen=True)
class PullModelsConfig(CommandConfig):
    names: Annotated[
        str | Sequence[str] | None,
        Option("Models to download; the defaults if none.", metavar="[NAME]...", is_argument=True, cli_type=list[str]),
    ] = None

    @property
    def model_names(self) -> list[str]:
        if not self.names:
            return [task.default_model for task in TASKS.values()]
        return [self.names] if isinstance(self.names, str) else list(self.names)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.model_names:
            if name not in MODELS:
                raise UsageError(f"no model is called {name!r}; choose from {', '.join(MODELS)}")


@define_command(
    ListModelsConfig, None, group=CommandGroup.SETUP, example="mmid models list", terminal_columns=TERMINAL_COLUMNS
)
def list_models(config: ListModelsConfig) -> Result:
    """List every model, and whether it is usable without a download."""
    rows = [_describe_model(spec) for spec in MODELS.values()]
    ready_count = sum(row["status"] == "ready" for row in rows)
    return Result(Table(list(COLUMNS), rows), f"{ready_count} of {len(rows)} models are ready")


@define_command(
    PullModelsConfig,
    None,
    group=CommandGroup.SETUP,
    example="mmid models pull yunet",
    terminal_columns=TERMINAL_COLUMNS,
)
def pull_models(config: PullModelsConfig) -> Result:
    """Download weights and verify their checksums. Stops at the first failure."""
    specs = [MODELS[name] for name in config.model_names]
    for spec in specs:
        if spec.weights:
            get_weights_path(spec)
        elif spec.package == "timm":
            spec.build_backbone(pretrained=True)  # timm downloads the weights
    rows = [_describe_model(spec) for spec in specs]
    return Result(Table(list(COLUMNS), rows), f"{format_count(len(specs), 'model')} ready")


def _describe_model(spec: ModelSpec) -> Row:
    weights_path = find_weights(spec.weights) if spec.weights else None
    return {
        "name": spec.name,
        "job": spec.task,
        "default": "yes" if TASKS[spec.task].default_model == spec.name else "",
        "status": _get_status(spec, weights_path),
        "licence": spec.license,
        "origin": spec.weights.url if spec.weights else spec.package,
        "sha256": spec.weights.sha256 if spec.weights else "",
        "file": str(weights_path or ""),
    }


def _get_status(spec: ModelSpec, weights_path: Path | None) -> str:
    if spec.weights:
        if not weights_path:
            return "to download"
        return "ready" if spec.weights.matches_checksum(weights_path) else "damaged"
    if spec.requires_torch:
        return "from timm" if spec.package else "untrained"
    return "ready"
