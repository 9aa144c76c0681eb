"""The data card: the sources, models and settings behind a data set."""

import os
import re
from collections import Counter
from collections.abc import Iterable

from mmid.manifest.hashing import compute_digest
from mmid.manifest.item import Item
from mmid.manifest.segment import SPLITS

_TITLE_BY_MODEL_COLUMN = {"detector": "faces found by", "vad": "speech found by", "cleaned_by": "cleaned by"}


def format_data_card(items: list[Item], flags: str) -> str:
    """Describe the selected `items`, made by `mmid derive` with `flags`. The card names no person."""
    from importlib.metadata import version

    segments = [item.segment for item in items]
    sessions = {segment.session for segment in segments} - {""}
    dates = sorted(match[0] for session in sessions if (match := re.search(r"\d{4}-\d\d-\d\d", session)))
    item_counts = Counter((item.modality, item.segment.split) for item in items)
    video_urls = {segment.extra.get("video_url", "") for segment in segments}

    facts: dict[str, object] = {
        "made by": f"mmid {version('mmid')} derive {flags}",
        "people": len({segment.person for segment in segments}),
        "sessions": len(sessions) or "not named",
        "dates": f"{dates[0]} to {dates[-1]}" if dates else "not known",
    }
    for modality in sorted({modality for modality, _ in item_counts}):
        facts[f"{modality}s"] = ", ".join(f"{item_counts[modality, split]} {split}" for split in SPLITS)
    for column, title in _TITLE_BY_MODEL_COLUMN.items():
        facts[title] = _join_distinct(segment.extra.get(column, "") for segment in segments)
    facts["sites"] = _join_distinct(match[1] for url in video_urls if (match := re.match(r"https?://([^/:]+)", url)))
    facts["checksum of the items, labels and splits"] = compute_digest(
        sorted((item.content_key, item.person, item.segment.split) for item in items)
    )

    lines = ["Data card", "", "Faces and voices are biometric data. Use them only where you have a lawful basis.", ""]
    lines += [f"{title}: {value}" for title, value in facts.items() if value]
    # Photos are omitted, since a photo's file name is usually its person's name.
    recordings = {
        (item.recording_id, os.path.basename(item.segment.source))
        for item in items
        if item.segment.source and item.segment.source_start is not None
    }
    if recordings:
        lines += ["", "Recordings, by content hash:", *map(" ".join, sorted(recordings))]
    return "".join(f"{' '.join(line.split())}\n" for line in lines)


def _join_distinct(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values) - {""}))
