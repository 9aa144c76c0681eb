"""Runs a command, prints its result and maps the outcome to an exit code."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import typer

from mmid.commands.common.definition import Command
from mmid.errors import MmidError, TryLater, UsageError
from mmid.manifest.table import Table, write_csv
from mmid.manifest.text import format_count
from mmid.runtime.progress import progress_callback
from mmid.storage.artifacts import ERRORS_FILE
from mmid.storage.result import Result

# With an output directory, which holds the complete tables, the terminal gets at most this much.
MAX_PRINTED_FAILURES = 5
MAX_PRINTED_ROWS = 40


class ExitCode(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    USAGE = 2
    ITEMS_FAILED = 3
    GATE_MISSED = 4
    TRY_LATER = 75
    INTERRUPTED = 130


ABORT_EXIT_CODES = (ExitCode.FAILURE, ExitCode.USAGE, ExitCode.TRY_LATER, ExitCode.INTERRUPTED)


def run_command(command: Command, arguments: dict[str, Any], *, is_quiet: bool) -> ExitCode:
    """Call the command with `arguments`, the values of its config's fields. Raises `typer.Exit` if it is aborted."""
    output_path = None if arguments.get("dry_run") else arguments.get("out")
    terminal_columns = command.terminal_columns if arguments.get("dry_run", True) else ()
    if "inputs" in arguments and not arguments["inputs"]:
        arguments["inputs"] = [] if sys.stdin is None or sys.stdin.isatty() else ["-"]
    try:
        with _show_progress_bars() if sys.stderr.isatty() and not is_quiet else nullcontext():
            result = command.function(**arguments)
        _print_result(result, output_path, terminal_columns, is_quiet=is_quiet)
    except KeyboardInterrupt as interrupt:
        _print_message("interrupted; run the same command again to resume")
        raise typer.Exit(ExitCode.INTERRUPTED) from interrupt
    except (MmidError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            _print_message(f"error: {error.filename}: {error.strerror}")
        else:
            _print_message(f"error: {error}")
        raise typer.Exit(_get_exit_code(error)) from error

    new_failures = [failure for failure in result.failures if failure.new]
    for failure in new_failures[: MAX_PRINTED_FAILURES if output_path else None]:
        _print_message(f"{failure.row['path']} {failure.cause}")
    if new_failures or (result.failures and not is_quiet):
        hint = f"; see {output_path / ERRORS_FILE}" if output_path else ""
        _print_message(f"{format_count(len(result.failures), 'item')} failed ({len(new_failures):,} new){hint}")
    if result.missed_gate:
        _print_message(result.missed_gate)
        return ExitCode.GATE_MISSED
    return ExitCode.ITEMS_FAILED if new_failures else ExitCode.SUCCESS


def _get_exit_code(error: Exception) -> ExitCode:
    if isinstance(error, UsageError):
        return ExitCode.USAGE
    return ExitCode.TRY_LATER if isinstance(error, TryLater) else ExitCode.FAILURE


def _print_result(
    result: Result, output_path: Path | None, terminal_columns: tuple[str, ...], *, is_quiet: bool
) -> None:
    """Write the table as CSV to a pipe or file, or `terminal_columns` to a terminal; then the notes and summary."""
    is_terminal = bool(sys.stdout) and sys.stdout.isatty()
    if sys.stdout and not is_terminal:
        with (
            suppress(BrokenPipeError),  # the reader has closed the pipe, as `head` does
            open(sys.stdout.fileno(), "w", encoding="utf-8", errors="replace", newline="", closefd=False) as stream,
        ):
            write_csv(result.table, stream)
    elif is_terminal and terminal_columns and not (output_path and len(result.table.rows) > MAX_PRINTED_ROWS):
        _print_table(result.table, terminal_columns)
    if is_quiet:
        return
    for note in result.notes:
        _print_message(note)
    summary = f"{result.summary}, in {output_path}" if output_path else result.summary
    if is_terminal:
        print(_escape_control_characters(summary))
    else:
        _print_message(summary)


def _print_table(table: Table, columns: tuple[str, ...]) -> None:
    import rich.console
    import rich.table

    rich_table = rich.table.Table(*(rich.table.Column(column, overflow="fold") for column in columns), box=None)
    for row in table.rows:
        rich_table.add_row(*(_escape_control_characters(row.get(column, "")) for column in columns))
    rich.console.Console(markup=False, emoji=False).print(rich_table)


def _print_message(message: str) -> None:
    print(f"mmid: {_escape_control_characters(message)}", file=sys.stderr, flush=True)


def _escape_control_characters(text: str) -> str:
    """Names come from files and sites, and must not inject terminal escape sequences."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], text)


@contextmanager
def _show_progress_bars() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress, TaskID

    progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task_ids: dict[str, TaskID] = {}

    def update_bar(label: str, completed: int, total: int) -> None:
        if label not in task_ids:
            progress.start()  # not earlier, as commands that wait in a pipe share the terminal
            task_ids[label] = progress.add_task(label)
        progress.update(task_ids[label], completed=completed, total=total or None)

    token = progress_callback.set(update_bar)
    try:
        yield
    finally:
        progress_callback.reset(token)
        if task_ids:
            progress.stop()
