"""The `mmid` entry point. Subcommands are generated from the command configs; no numeric library is imported."""

import gc
import inspect
import os
import sys
import threading
from dataclasses import MISSING
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args

import typer

from mmid.cli.runner import ABORT_EXIT_CODES, run_command
from mmid.commands import COMMANDS, load_command
from mmid.commands.common.definition import Command
from mmid.commands.common.options import SHARED_PANEL, Option, format_flag, list_config_fields

_QUIET_OPTION = Option("Print only errors: no progress, notes or summary.", aliases=("-q",), panel=SHARED_PANEL)
_HELP_BY_PARENT_COMMAND = {"models": "List the pretrained models, or download them."}


def main() -> None:
    # These settings affect the whole process, so they are not applied for Python callers.
    # Idle threads of each OpenBLAS copy would otherwise spin for 0.1 s on cores that the workers need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    gc.set_threshold(20_000)  # imports and tables allocate many objects and few cycles
    exit_code = run_cli(sys.argv[1:], owns_process=True)
    gc.freeze()  # or interpreter shutdown would scan every library for cycles
    sys.exit(exit_code)


def run_cli(arguments: list[str], *, owns_process: bool = False) -> int:
    """Run one command line, and return its exit code.

    Args:
        owns_process: End the process at once if the command is aborted while worker threads run. They may be inside
            a decoder or a network, where a normal interpreter shutdown would block or crash.
    """
    try:
        create_app(arguments[0] if arguments else None)(arguments, prog_name="mmid")
    except SystemExit as system_exit:
        exit_code = int(system_exit.code or 0)
        if owns_process and exit_code in ABORT_EXIT_CODES and threading.active_count() > 1:
            os._exit(exit_code)
        return exit_code
    return 0


def create_app(invoked_name: str | None = None) -> typer.Typer:
    """Build the Typer app. If `invoked_name` is a command, only that command is imported."""
    app = typer.Typer(
        name="mmid",
        callback=_handle_global_options,
        no_args_is_help=True,
        rich_markup_mode="markdown",
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    apps = {"": app}
    for name in [name for name in COMMANDS if name.split()[0] == invoked_name] or COMMANDS:
        command = load_command(name)
        parent_name, _, own_name = name.rpartition(" ")
        if parent_name not in apps:
            apps[parent_name] = typer.Typer(help=_HELP_BY_PARENT_COMMAND[parent_name], no_args_is_help=True)
            app.add_typer(apps[parent_name], name=parent_name, rich_help_panel=command.group.value)
        register_callback = apps[parent_name].command(
            own_name,
            help=command.summary,
            epilog=f"Example: `{command.example}`",
            rich_help_panel=None if parent_name else command.group.value,
        )
        register_callback(_create_callback(command))
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"mmid {version('mmid')}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Turn a parliament's videos into labelled faces and voices, and train recognition models on them."""


def _create_callback(command: Command) -> Any:
    """Return a function whose signature declares the command's options to Typer."""

    def invoke_command(quiet: bool, **arguments: Any) -> None:
        raise typer.Exit(run_command(command, arguments, is_quiet=quiet))

    parameters = [
        # `inputs` is optional on the command line, where it defaults to stdin.
        _create_parameter(name, value_type, option, None if name == "inputs" else default)
        for name, value_type, option, default in list_config_fields(command.config_type)
    ]
    parameters.append(_create_parameter("quiet", bool, _QUIET_OPTION, False))
    invoke_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return invoke_command


def _create_parameter(name: str, field_type: Any, option: Option, default: Any) -> inspect.Parameter:
    parameter_info: Any
    if option.is_argument:
        parameter_info = typer.Argument(metavar=option.metavar, help=option.help)
    else:
        parameter_info = typer.Option(
            format_flag(name),
            *option.aliases,
            metavar=option.metavar,
            help=option.help,
            show_default=option.default_text or True,
            rich_help_panel=option.panel,
        )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is MISSING else default,
        annotation=Annotated[option.cli_type or option.choices or _infer_cli_type(field_type), parameter_info],
    )


def _infer_cli_type(field_type: Any) -> Any:
    member_types = [member for member in get_args(field_type) or [field_type] if member is not NoneType]
    return Path if os.PathLike[str] in member_types else member_types[0]
