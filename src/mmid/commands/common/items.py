"""Loading of items: segments whose files are readable and fingerprinted."""

from collections.abc import Sized

from mmid.errors import ItemError, MmidError
from mmid.manifest.hashing import compute_fingerprint
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.runtime.parallel import catch_item_error, run_parallel
from mmid.storage.output_directory import OutputDirectory

FILES_PER_TASK = 512


def load_items(
    segments: list[Segment], output: OutputDirectory, jobs: int | None, *, requires_person: bool = True
) -> list[Item]:
    """Fingerprint each segment's file. Unusable segments are reported to `output`; at least one must be usable."""
    if requires_person and not any(segment.person for segment in segments):
        raise MmidError("the input has no labels; add a `person` column, or lay the files out as <person>/<file>")
    paths = list(dict.fromkeys(segment.path for segment in segments))
    tasks = [paths[offset : offset + FILES_PER_TASK] for offset in range(0, len(paths), FILES_PER_TASK)]
    fingerprints: dict[str, str | ItemError] = {}
    for task, results in run_parallel(_compute_fingerprints, tasks, "reading", jobs, len):
        fingerprints.update(zip(task, results, strict=True))

    items = []
    for segment in segments:
        try:
            if requires_person and not segment.person:
                raise ItemError("has no person", code="no_person")
            fingerprint = fingerprints[segment.path]
            if isinstance(fingerprint, ItemError):
                raise fingerprint
            items.append(Item.from_segment(segment, fingerprint))
        except ItemError as error:
            output.add_failure(segment, error)
    require_usable(items, output)
    return items


def require_usable(usable_items: Sized, output: OutputDirectory) -> None:
    """Stop the command with the first recorded failure if `usable_items` is empty."""
    if not len(usable_items):
        failure = output.failures[0]
        raise MmidError(f"none of the items can be used; the first, {failure.row['path']}, {failure.cause}")


def _compute_fingerprints(paths: list[str]) -> list[str | ItemError]:
    return [catch_item_error(compute_fingerprint, path) for path in paths]
