"""Loading of sign images as items."""

from collections.abc import Iterable, Sequence

from mmid.commands.common.items import load_items
from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.storage.output_directory import OutputDirectory

_ERROR_CODE_BY_MISSING_COLUMN = {"sign": "no_sign", "signer": "no_signer"}


def load_sign_items(
    segments: Iterable[Segment], output: OutputDirectory, jobs: int | None, required_columns: Sequence[str]
) -> list[Item]:
    """Like `load_items`, but also report segments that are not images or have no value in a required column."""
    usable_segments = []
    for segment in segments:
        missing_columns = [column for column in required_columns if not segment.get_cell(column)]
        if missing_columns:
            column = missing_columns[0]
            output.add_failure(segment, ItemError(f"has no {column}", code=_ERROR_CODE_BY_MISSING_COLUMN[column]))
        elif not is_image(segment.path):
            output.add_failure(segment, ItemError("is not an image", code="not_an_image"))
        else:
            usable_segments.append(segment)
    return load_items(usable_segments, output, jobs, requires_person=False)
