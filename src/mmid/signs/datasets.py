"""Sign and signer labels: their columns, and the directory layouts of sign data sets."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mmid.errors import MmidError
from mmid.manifest.file_types import is_image
from mmid.manifest.inputs import CommandInput, StrPath, exclude_people
from mmid.manifest.item import Item
from mmid.manifest.segment import Manifest, Segment
from mmid.manifest.text import format_names
from mmid.signs.bounding_box import BBOX_COLUMNS

LABEL_COLUMNS = ("sign", "signer")

_TRIESCH_NAME = re.compile(r"(?P<signer>[a-z]{6})(?P<sign>[abcdghilvy])(?P<background>[123])\.pgm", re.IGNORECASE)
_MKLM_RGB_PATH = re.compile(r"(?:^|/)(?P<signer>P\d+)/(?P<sign>G\d+)/\d+_rgb\.png$")


@dataclass(frozen=True)
class SignSample:
    """An image with its labels."""

    item: Item
    sign: str
    signer: str

    @classmethod
    def from_item(cls, item: Item) -> "SignSample":
        return cls(item, item.segment.get_cell("sign"), item.segment.signer)


def sort_by_content(items: Iterable[Item]) -> list[Item]:
    """Sort by content, labels and bounding box, so that a model depends on neither file names nor row order."""
    columns = (*LABEL_COLUMNS, *BBOX_COLUMNS)
    return sorted(items, key=lambda item: (item.content_key, *map(item.segment.get_cell, columns)))


def add_sign_labels(command_input: CommandInput, exclude: StrPath | None = None) -> CommandInput:
    """Add the `signer` and `sign` columns if they are missing and the paths follow a known layout."""
    manifest = command_input.manifest
    if "sign" in manifest.columns:
        return command_input
    labeled_manifest = _parse_triesch_layout(manifest) or _parse_mklm_layout(manifest)
    if not labeled_manifest and command_input.has_directory_labels:
        labeled_manifest = _parse_directory_layout(manifest)
    if not labeled_manifest:
        return command_input
    # The signers were not known yet when `read_inputs` applied the exclude file.
    return exclude_people(replace(command_input, manifest=labeled_manifest), exclude)


def require_sign_labels(segments: Iterable[Segment], columns: Sequence[str] = LABEL_COLUMNS) -> None:
    """Raise `MmidError` unless some image has a value in all of `columns`."""
    if not any(is_image(segment.path) and all(map(segment.get_cell, columns)) for segment in segments):
        raise MmidError(
            "the input has no labelled sign images; give a table with the columns path,sign,signer, "
            "a directory laid out as <signer>/<sign>/<file>, or the directory of the Triesch or MKLM data set"
        )


def select_evaluation_segments(
    segments: Sequence[Segment], signer_splits: Mapping[str, str], split: str, model_name: str
) -> list[Segment]:
    """Select the segments on which to evaluate a model, and reject signers that it was trained or validated on.

    Args:
        segments: If they have a `split` column, they must be filtered by it already, and all are selected.
        signer_splits: The model's split of each signer, which applies otherwise. A new signer counts as "test".
        split: The split to evaluate. Its own signers are not rejected.
        model_name: Names the model in error messages.
    """
    require_sign_labels(segments, ["sign"])
    if not any(segment.split for segment in segments):
        segments = [segment for segment in segments if signer_splits.get(segment.signer, "test") == split]
        if not segments:
            raise MmidError(f"the input has none of {model_name}'s {split} signers, and no new signer")
    disallowed_splits = {"train", "val"} - {split}
    leaked_signers = {segment.signer for segment in segments if signer_splits.get(segment.signer) in disallowed_splits}
    if leaked_signers:
        raise MmidError(
            f"data leakage: {model_name} cannot be evaluated on this input, because it was trained or validated on "
            f"the signers {format_names(leaked_signers)}"
        )
    return list(segments)


def _parse_triesch_layout(manifest: Manifest) -> Manifest | None:
    """Label `<signer><sign><background>.pgm` files, if every file is one."""
    segments = []
    for segment in manifest.segments:
        match = _TRIESCH_NAME.fullmatch(os.path.basename(segment.path))
        if not match:
            return None
        background = "complex" if match["background"] == "3" else "uniform"
        segments.append(segment.with_extra(signer=match["signer"], sign=match["sign"], background=background))
    return _create_sign_manifest(manifest, segments, "background")


def _parse_mklm_layout(manifest: Manifest) -> Manifest | None:
    """Label `P<n>/G<n>/<n>_rgb.png` files, if there are any, and drop the rest, such as the depth maps."""
    segments = []
    for segment in manifest.segments:
        if match := _MKLM_RGB_PATH.search(segment.path.replace(os.sep, "/")):
            segments.append(segment.with_extra(signer=match["signer"], sign=match["sign"]))
    return _create_sign_manifest(manifest, segments) if segments else None


def _parse_directory_layout(manifest: Manifest) -> Manifest | None:
    """Label `<signer>/<sign>/<file>`, which `read_inputs` parsed as `<person>/<session>/<file>`."""
    if "session" not in manifest.columns:
        return None
    segments = [segment.with_extra(signer=segment.person, sign=segment.session) for segment in manifest.segments]
    return _create_sign_manifest(manifest, segments)


def _create_sign_manifest(manifest: Manifest, segments: list[Segment], *extra_columns: str) -> Manifest:
    return manifest.with_segments(segments, add=["signer", "sign", *extra_columns], drop=["person", "session"])
