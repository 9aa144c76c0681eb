"""`mmid derive`: build a balanced data set whose splits share no session."""

import os
import re
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from mmid.choices import SplitBy
from mmid.commands.common.definition import CommandGroup, define_command
from mmid.commands.common.items import load_items
from mmid.commands.common.options import SHARED_PANEL, BatchConfig, InputsArgument, Option, OutputOption
from mmid.dataset.data_card import format_data_card
from mmid.dataset.deduplication import remove_duplicates
from mmid.dataset.sampling import SamplingPlan, fill_missing_sessions, sample_dataset
from mmid.dataset.split_assignment import compute_quotas, parse_ratios
from mmid.errors import MmidError
from mmid.manifest.inputs import read_inputs
from mmid.manifest.item import Item
from mmid.manifest.segment import MODALITIES, Segment
from mmid.manifest.table import Table
from mmid.manifest.text import format_count, format_names
from mmid.storage.artifacts import INDEX_TABLE, ItemTable, OutputSpec, PersonFiles, PersonTable, SharedFiles
from mmid.storage.file_names import make_safe_names
from mmid.storage.output_directory import OutputDirectory, open_output_directory
from mmid.storage.result import Result

MIN_PERSON_COUNT = 2
DROPPED_FILE = "dropped.csv"
DUPLICATES_FILE = "repeats.csv"
CARD_FILE = "card.txt"

OUTPUT_SPEC = OutputSpec(
    "derive",
    (
        PersonFiles("*/*/{person}/*"),  # <modality>/<split>/<person>/<file>
        INDEX_TABLE,
        ItemTable(DUPLICATES_FILE),
        PersonTable(DROPPED_FILE),
        SharedFiles(CARD_FILE),
    ),
)


@dataclass(frozen=True)
class DeriveConfig(BatchConfig):
    inputs: InputsArgument
    out: OutputOption
    _: KW_ONLY
    per_class: Annotated[int, Option("Items per person and modality.", minimum=1)] = 10
    ratios: Annotated[str, Option("Relative sizes of the splits.", metavar="TRAIN/VAL/TEST")] = "60/20/20"
    split_by: Annotated[str, Option("Group of a person's items that never spans two splits.", choices=SplitBy)] = (
        SplitBy.SESSION
    )
    seed: Annotated[int, Option("Random seed.", panel=SHARED_PANEL)] = 0  # only hashed, so it may be negative


@define_command(DeriveConfig, OUTPUT_SPEC, group=CommandGroup.DATASET, example="mmid derive ok --per-class 10 -o data")
def derive(config: DeriveConfig) -> Result:
    """Build a balanced data set with train, val and test splits.

    Each person gets `per_class` items per modality, or is dropped.
    """
    ratios = parse_ratios(config.ratios)
    quotas = compute_quotas(config.per_class, ratios)
    command_input = read_inputs(config.inputs, config.exclude)
    manifest = command_input.manifest
    input_modalities = {segment.modality for segment in manifest.segments}
    modalities = [modality for modality in MODALITIES if modality in input_modalities]
    plan = SamplingPlan(modalities, ratios, quotas, SplitBy(config.split_by), config.seed)

    with open_output_directory(config.out, OUTPUT_SPEC, command_input) as output:
        items = fill_missing_sessions(load_items(manifest.segments, output, config.jobs))
        items, duplicates = remove_duplicates(items)
        people = sorted({segment.person for segment in manifest.segments} - {""})
        selected_items, drop_reasons = sample_dataset(items, people, plan)
        person_count = len(people) - len(drop_reasons)
        if person_count < MIN_PERSON_COUNT:
            raise MmidError(_describe_too_few_people(person_count, drop_reasons, duplicates, plan.split_by))

        segments = _link_files(selected_items, output)
        dropped_rows = [{"person": person, "reason": reason} for person, reason in drop_reasons.items()]
        output.stage_table(DROPPED_FILE, Table(["person", "reason"], dropped_rows))
        output.stage_table(DUPLICATES_FILE, manifest.with_segments(duplicates, ["reason"]))
        flags = f"--per-class {config.per_class} --ratios {config.ratios} --split-by {plan.split_by} --seed {plan.seed}"
        output.stage_text(CARD_FILE, format_data_card(selected_items, flags))
        if drop_reasons:
            output.notes.append(f"people dropped, with the reasons in {DROPPED_FILE}: {format_names(drop_reasons)}")
        if duplicates:
            output.notes.append(f"items dropped as duplicate content, in {DUPLICATES_FILE}: {len(duplicates):,}")

        item_counts = " and ".join(format_count(config.per_class, modality) for modality in modalities)
        split_sizes = "/".join(map(str, quotas))
        summary = f"{person_count:,} people with {item_counts} each, split {split_sizes} by {plan.split_by}"
        added_columns = ["modality", "split", "split_by", "pair"]
        dropped_columns = [] if len(modalities) > 1 else ["pair"]
        return output.finish(manifest.with_segments(segments, added_columns, dropped_columns), summary)


def _link_files(items: list[Item], output: OutputDirectory) -> list[Segment]:
    """Stage each item's file in `<modality>/<split>/<person>/`, and return the segments with their new paths."""
    person_names = make_safe_names(item.person for item in items)
    segments = []
    item_by_name = {}
    for item in items:
        if not item.segment.is_whole_file:  # the rest of the file holds other people and other splits
            segments.append(item.segment)
            continue
        stem, suffix = os.path.splitext(item.file_name)
        safe_stem = re.sub(r"[^A-Za-z0-9]+", "-", stem).strip("-")[:60] or "item"
        directory = f"{item.modality}/{item.segment.split}/{person_names[item.person]}"
        name = f"{directory}/{safe_stem}-{item.fingerprint[:10]}{suffix.lower()}"
        item_by_name[name] = item
        segments.append(item.segment.replace(path=os.path.join(output.root, name)))
    for name, item in item_by_name.items():
        if output.has_file(name, item.fingerprint):
            output.keep_file(name)
        else:
            output.stage_file(name, item.fingerprint, item.path)
    return segments


def _describe_too_few_people(
    person_count: int, drop_reasons: dict[str, str], duplicates: list[Segment], split_by: SplitBy
) -> str:
    causes = "".join(f"; {person} {reason}" for person, reason in list(drop_reasons.items())[:3])
    if duplicates:
        example = duplicates[0]
        causes += (
            f"; {format_count(len(duplicates), 'item')} dropped, such as {example.path}: {example.extra['reason']}"
        )
    if smaller_groups := list(SplitBy)[list(SplitBy).index(split_by) + 1 :]:
        remedy = f", or use --split-by {' or '.join(smaller_groups)}, which inflates scores by session leakage"
    else:
        remedy = " (--split-by item is already the smallest group)"
    return (
        f"{format_count(person_count, 'person', 'people')} can be kept and {MIN_PERSON_COUNT} are needed{causes}. "
        f"Add recordings, lower --per-class{remedy}"
    )
