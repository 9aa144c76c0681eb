"""`mmid forget`: erase one person from output directories and from the embedding cache."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from mmid.commands import COMMANDS, load_command
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.options import CommandConfig, Option
from mmid.errors import MmidError, UsageError
from mmid.manifest.csv_reader import normalize_id
from mmid.manifest.inputs import STATE_DIRECTORY, StrPath, read_excluded_people, resolve_exclude_path
from mmid.manifest.table import Table
from mmid.manifest.text import format_count, format_names
from mmid.storage.artifacts import OutputSpec
from mmid.storage.output_directory import DATABASE_FILE, open_output_directory, read_command_name
from mmid.storage.result import Result

if TYPE_CHECKING:
    from mmid.dataset.erasure import ErasurePlan


@dataclass(frozen=True)
class ForgetConfig(CommandConfig):
    person: Annotated[str, Option("The ID in the `person` column.", is_argument=True)]
    folders: Annotated[
        StrPath | Sequence[StrPath],
        Option("Output directories, or their ancestors.", metavar="DIR...", is_argument=True, cli_type=list[Path]),
    ]
    _: KW_ONLY
    dry_run: Annotated[bool, Option("List the actions, and change nothing.")] = False
    exclude: Annotated[
        StrPath | None, Option("Append the ID to this exclude file. Also read from MMID_EXCLUDE.", metavar="FILE")
    ] = None


@define_command(
    ForgetConfig,
    None,
    group=CommandGroup.DATASET,
    example="mmid forget 002 . --exclude excluded.txt --dry-run",
    terminal_columns=("action", "path"),
)
def forget(config: ForgetConfig) -> Result:
    """Erase one person's crops, clips, rows, thumbnails and embeddings.

    The result's table lists what was removed, and what is left for the user to do.
    """
    from mmid.dataset.erasure import execute_erasure, plan_erasure
    from mmid.embedding.cache import delete_embeddings

    person = normalize_id(config.person)
    if len(person.splitlines()) != 1:
        raise UsageError("PERSON must be an ID of one line")
    search_paths = [config.folders] if isinstance(config.folders, str | os.PathLike) else config.folders
    roots = sorted({root for path in search_paths for root in _find_output_directories(Path(path))})
    notes = []
    with ExitStack() as stack:
        # All directories are locked first, so that a busy one stops the erasure before it starts.
        outputs = [stack.enter_context(open_output_directory(root, _get_output_spec(root))) for root in roots]
        plans = [plan_erasure(output, person) for output in outputs]
        if not (exclude_path := resolve_exclude_path(config.exclude)):
            notes.append("no --exclude file was given, so the next run of a command will restore this person")
        elif not config.dry_run:
            _append_to_exclude_file(Path(exclude_path), person)
        # The cache entries go before the files that identify them, so that a killed run can be repeated.
        content_keys = {key for plan in plans for key in plan.content_keys}
        embedding_count = delete_embeddings(content_keys, dry_run=config.dry_run)
        if not config.dry_run:
            for plan in plans:
                execute_erasure(plan)
    return _build_result(person, plans, embedding_count, notes, dry_run=config.dry_run)


def _find_output_directories(search_path: Path) -> Iterator[Path]:
    if not search_path.is_dir():
        raise MmidError(f"{search_path}: no such directory")
    has_output = False
    for directory, subdirectories, _ in os.walk(search_path.resolve()):
        if STATE_DIRECTORY in subdirectories:
            subdirectories.remove(STATE_DIRECTORY)
            if Path(directory, STATE_DIRECTORY, DATABASE_FILE).exists():
                has_output = True
                yield Path(directory)
    if not has_output:
        raise MmidError(f"{search_path} holds no output of mmid, and forget removes nothing else")


def _get_output_spec(root: Path) -> OutputSpec:
    command_name = read_command_name(root)
    if command_name in COMMANDS and (output_spec := load_command(command_name).output_spec):
        return output_spec
    raise MmidError(f"{root} is the output of `mmid {command_name}`, which this version lacks; upgrade mmid")


def _append_to_exclude_file(path: Path, person: str) -> None:
    if path.exists() and person in read_excluded_people(path):
        return
    content = path.read_bytes() if path.exists() else b""
    separator = "\n" if content and not content.endswith(b"\n") else ""
    with path.open("a", encoding="utf-8") as file:
        file.write(f"{separator}{person}\n")


def _build_result(
    person: str, plans: list[ErasurePlan], embedding_count: int, notes: list[str], *, dry_run: bool
) -> Result:
    removed_paths = [str(plan.output.root / name) for plan in plans for name in sorted(plan.removed_files)]
    rewritten_paths = [str(plan.output.root / name) for plan in plans for name in sorted(plan.rewritten_files)]
    model_paths = [str(plan.output.root) for plan in plans if plan.is_trained_on_person]
    media_paths = {path for plan in plans for path in plan.media_paths} - set(removed_paths)
    remaining_paths = sorted(filter(os.path.exists, media_paths))
    if model_paths:
        notes.append(f"these models were trained on {person}, and must be retrained: {format_names(model_paths)}")
    if remaining_paths:
        notes.append(f"these originals still show {person}: {format_names(remaining_paths)}")
    if misfiled_count := sum(plan.misfiled_count for plan in plans):
        notes.append(f"items of other people that clean attributed to {person}, which remain: {misfiled_count:,}")

    paths_by_action = {
        "remove": removed_paths,
        "rewrite": rewritten_paths,
        "retrain": model_paths,
        "still shows": remaining_paths,
    }
    rows = [{"action": action, "path": path} for action, paths in paths_by_action.items() for path in paths]
    summary = (
        f"{'would remove' if dry_run else 'removed'} {format_count(len(removed_paths), 'file')} and "
        f"{format_count(embedding_count, 'embedding')}, and rows or thumbnails from "
        f"{format_count(len(rewritten_paths), 'file')}"
    )
    return Result(Table(["action", "path"], rows), summary if rows else f"nothing of {person} was found", notes)
