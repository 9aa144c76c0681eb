"""Option declarations. A command's config dataclass is the only place where its options are declared.

Each field is `Annotated[type, Option(...)]`. The command line and the Python function are both generated from
the fields, and both validate through `CommandConfig`.
"""

import math
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

from mmid.errors import UsageError
from mmid.manifest.inputs import Inputs, StrPath
from mmid.models.registry import TASKS, list_model_names
from mmid.runtime.config import RuntimeConfig

SHARED_PANEL = "Shared options"


@dataclass(frozen=True)
class Option:
    """Help text and constraints of one config field. `None` is exempt from the constraints.

    Attributes:
        choices: The allowed values. The field itself is a `str`.
        aliases: Further flags, besides `--field-name`.
        default_text: Shown in the help in place of the field's default.
        panel: Heading under which the help lists the option.
        is_argument: Whether the option is positional on the command line.
        cli_type: The type that the command line parses. By default it is the field's first type, with `Path` for
            `StrPath`; `list[...]` makes the flag repeatable.
    """

    help: str
    metavar: str | None = None
    choices: type[StrEnum] | None = None
    minimum: float | None = None
    maximum: float = math.inf
    aliases: tuple[str, ...] = ()
    default_text: str | None = None
    panel: str | None = None
    is_argument: bool = False
    cli_type: Any = None

    def validate(self, flag: str, value: Any) -> None:
        if value is None:
            return
        if self.choices and value not in list(self.choices):
            raise UsageError(f"{flag} must be one of {', '.join(self.choices)}, not {value!r}")
        if self.minimum is not None:
            check_range(flag, value, self.minimum, self.maximum)


def check_range(flag: str, value: float, minimum: float, maximum: float = math.inf) -> None:
    if not (math.isfinite(value) and minimum <= value <= maximum):
        bounds = f"a number of at least {minimum:g}" if maximum == math.inf else f"from {minimum:g} to {maximum:g}"
        raise UsageError(f"{flag} must be {bounds}, not {value:g}")


def format_flag(field_name: str) -> str:
    return f"--{field_name.replace('_', '-')}"


class ConfigField(NamedTuple):
    name: str
    value_type: Any
    option: Option
    default: Any  # `dataclasses.MISSING` if the field is required


@cache
def list_config_fields(config_type: type) -> tuple[ConfigField, ...]:
    """Return the fields in the order of the help: the command's own options, then the shared ones."""
    annotations = get_type_hints(config_type, include_extras=True)
    config_fields = []
    for field in fields(config_type):
        value_type, option = get_args(annotations[field.name])
        config_fields.append(ConfigField(field.name, value_type, option, field.default))
    return tuple(sorted(config_fields, key=lambda field: field.option.panel == SHARED_PANEL))


@dataclass(frozen=True)
class CommandConfig:
    """Base class of every config. A subclass checks combinations of options by extending `__post_init__`."""

    def __post_init__(self) -> None:
        config_type: type = type(self)
        for field in list_config_fields(config_type):
            field.option.validate(format_flag(field.name), getattr(self, field.name))


def _create_model_option(task: str, description: str, other_forms: str = "") -> Option:
    names = ", ".join(list_model_names(task))
    return Option(
        f"{description}: {names}{other_forms}. Also read from {TASKS[task].environment_variable}.",
        metavar="NAME",
        default_text=TASKS[task].default_model,
        panel=SHARED_PANEL,
        cli_type=str,
    )


InputsArgument = Annotated[
    Inputs,
    Option(
        "Tables, directories or media files. `-` is stdin, the default in a pipe.",
        metavar="[INPUT]...",
        is_argument=True,
        cli_type=list[str],
    ),
]
OutputOption = Annotated[StrPath, Option("Output directory.", metavar="DIR", aliases=("-o",))]
OptionalOutputOption = Annotated[
    StrPath | None, Option("Output directory, if the results are to be stored.", metavar="DIR", aliases=("-o",))
]
SeedOption = Annotated[int, Option("Random seed.", minimum=0, panel=SHARED_PANEL)]
ExcludeOption = Annotated[
    StrPath | None,
    Option("File of person IDs to exclude, one per line. Also read from MMID_EXCLUDE.", "FILE", panel=SHARED_PANEL),
]
DeviceOption = Annotated[str, Option("auto, cpu, cuda, cuda:N or mps.", metavar="NAME", panel=SHARED_PANEL)]
SchedulerOption = Annotated[
    str | None, Option("Dask scheduler whose workers share this file system.", metavar="ADDRESS", panel=SHARED_PANEL)
]
RetryOption = Annotated[bool, Option("Retry items that failed permanently in an earlier run.", panel=SHARED_PANEL)]
DetectorOption = Annotated[str | None, _create_model_option("detect", "Face detector")]
FaceModelOption = Annotated[
    StrPath | None, _create_model_option("face", "Face embedding model", ", timm:NAME or an ONNX file")
]
VoiceModelOption = Annotated[str | None, _create_model_option("voice", "Speaker embedding model")]
VadModelOption = Annotated[str | None, _create_model_option("vad", "Voice activity detector")]


@dataclass(frozen=True, kw_only=True)
class BatchConfig(CommandConfig):
    """Options of every command that processes a manifest."""

    exclude: ExcludeOption = None
    jobs: Annotated[
        int | None,
        Option("Number of cores.", minimum=1, maximum=1024, aliases=("-j",), default_text="all", panel=SHARED_PANEL),
    ] = None


@dataclass(frozen=True, kw_only=True)
class DeviceConfig(BatchConfig):
    """Options of every command that runs a network."""

    device: DeviceOption = "auto"

    @property
    def runtime(self) -> RuntimeConfig:
        return RuntimeConfig(self.device, self.jobs)


@dataclass(frozen=True, kw_only=True)
class ExtractionConfig(BatchConfig):
    """Options of the commands that extract files from recordings."""

    scheduler: SchedulerOption = None
    shard: Annotated[str | None, Option("Process only shard I of N.", metavar="I/N", panel=SHARED_PANEL)] = None
    prune: Annotated[bool, Option("Remove files that no input row needs.", panel=SHARED_PANEL)] = False
    retry: RetryOption = False
