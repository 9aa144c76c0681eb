"""The decorator that defines a command from its config class and its implementation."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mmid.commands.common.options import CommandConfig
from mmid.storage.artifacts import OutputSpec
from mmid.storage.result import Result

ConfigParameters = ParamSpec("ConfigParameters")
Config = TypeVar("Config", bound=CommandConfig)


class CommandGroup(StrEnum):
    """Headings of `mmid --help`."""

    DATASET = "Build a data set"
    TRAINING = "Train and evaluate"
    SETUP = "Set up"


@dataclass(frozen=True)
class Command:
    """What the command line and `forget` know about a command. See `define_command`."""

    config_type: Any
    function: Callable[..., Result]
    output_spec: OutputSpec | None
    group: CommandGroup
    example: str
    terminal_columns: tuple[str, ...]

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


COMMAND_BY_FUNCTION: dict[Callable[..., Result], Command] = {}


def define_command(
    config_type: Callable[ConfigParameters, Config],
    output_spec: OutputSpec | None,
    *,
    group: CommandGroup,
    example: str,
    terminal_columns: tuple[str, ...] = (),
) -> Callable[[Callable[[Config], Result]], Callable[ConfigParameters, Result]]:
    """Turn `implementation(config)` into the public function, whose parameters are the config's fields.

    The first line of the implementation's docstring is the command's help text.

    Args:
        output_spec: The command's artifacts, or `None` if it has no output directory.
        example: A complete command line for the help text.
        terminal_columns: Columns of the result to print on a terminal. A command with a `dry_run` option prints
            them only in a dry run.
    """

    def wrap_implementation(implementation: Callable[[Config], Result]) -> Callable[ConfigParameters, Result]:
        @wraps(implementation)
        def run_command(*args: ConfigParameters.args, **kwargs: ConfigParameters.kwargs) -> Result:
            return implementation(config_type(*args, **kwargs))

        parameters = inspect.signature(config_type).parameters.values()
        signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
        run_command.__signature__ = signature.replace(return_annotation=Result)  # type: ignore[attr-defined]
        COMMAND_BY_FUNCTION[run_command] = Command(
            config_type, run_command, output_spec, group, example, terminal_columns
        )
        return run_command

    return wrap_implementation
