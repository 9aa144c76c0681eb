"""The extractors by source name. This module imports none of them, so that `mmid crawl --help` starts quickly."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from mmid.errors import UsageError

if TYPE_CHECKING:
    from mmid.crawler.extractors.base import Extractor


class ExtractorSpec(NamedTuple):
    class_path: str  # "<module>:<class>"
    description: str  # shown in the help


# A name is part of the state database's keys, so renaming one discards that source's crawl state.
EXTRACTORS = {
    "cdep": ExtractorSpec("mmid.crawler.extractors.cdep:CdepExtractor", "Romania"),
    "optv": ExtractorSpec("mmid.crawler.extractors.optv:OptvExtractor", "Open Parliament TV files"),
    "riksdag": ExtractorSpec("mmid.crawler.extractors.riksdag:RiksdagExtractor", "Sweden"),
}


def load_extractor_class(source: str) -> type[Extractor]:
    if source not in EXTRACTORS:
        raise UsageError(f"the source must be one of {', '.join(EXTRACTORS)}, not {source!r}")
    extractor_class: type[Extractor] = pkgutil.resolve_name(EXTRACTORS[source].class_path)
    return extractor_class
