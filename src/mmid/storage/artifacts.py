"""Declarations of the files that a command writes, and of the person that each belongs to.

An output directory refuses to write a file that its command has not declared. `forget` works from these declarations
alone. `--prune` removes only files that the state database records, each of which matches a declaration.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from mmid.manifest.inputs import INDEX_FILE
from mmid.manifest.rttm import build_speaker_line_pattern
from mmid.manifest.segment import Manifest

if TYPE_CHECKING:
    from mmid.storage.output_directory import OutputDirectory

ERRORS_FILE = "errors.csv"
REPORT_FILE = "report.html"
RTTM_FILE = "speech.rttm"

_REGEX_BY_WILDCARD = {
    "**/": "(?:.+/)?",
    "**": ".+",
    "*": "[^/]*",
    "{person}": "([^/]+)",
    "{recording}": "([^/]+)",
}


@dataclass(frozen=True)
class Artifact:
    """Files that match `pattern`, a glob relative to the output directory.

    `*` matches within one path component and `**` across components. `{person}` and `{recording}` match the safe
    name of the person or recording that a file belongs to.
    """

    pattern: str

    def matches(self, file_name: str) -> bool:
        return self._regex.fullmatch(file_name) is not None

    def get_placeholder_value(self, file_name: str) -> str | None:
        """Return the part of `file_name` that `{person}` or `{recording}` matches, if the pattern has one."""
        match = self._regex.fullmatch(file_name)
        return match[1] if match and match.groups() else None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        tokens = re.split(f"({'|'.join(map(re.escape, _REGEX_BY_WILDCARD))})", self.pattern)
        return re.compile("".join(_REGEX_BY_WILDCARD.get(token) or re.escape(token) for token in tokens), re.DOTALL)


class SharedFiles(Artifact):
    """Belongs to no single person, like a plot or a sitting's video. `forget` leaves it."""


class PersonTable(Artifact):
    """A CSV file whose rows each belong to their `person` or `signer`."""


class ItemTable(PersonTable):
    """A `PersonTable` whose rows name media, in a `path` column."""


class PersonFiles(Artifact):
    """Belongs to the `{person}` in its path, and to the person of each `ItemTable` row that names it."""


class RecordingFiles(Artifact):
    """Belongs to every person with a row of its `{recording}` in the index."""


class ModelDescription(Artifact):
    """The `model.json` of a model, which belongs to every person in its training samples."""


@dataclass(frozen=True)
class MarkedText(Artifact):
    """A text file in which `build_pattern(person)` matches the parts that belong to a person."""

    build_pattern: Callable[[str], str]


@dataclass(frozen=True)
class GeneratedFiles(Artifact):
    """Computed from the whole index. `regenerate` stages them again after rows are removed from it."""

    regenerate: Callable[["OutputDirectory", Manifest], None]


def _build_html_element_pattern(person: str) -> str:
    """Return a regular expression for the elements that a report template marks with `data-person`."""
    from markupsafe import escape

    attribute = re.escape(f'data-person="{escape(person)}"')
    return rf"(?s)<(details|figure|tr) {attribute}.*?</\1>"


INDEX_TABLE = ItemTable(INDEX_FILE)
ERRORS_TABLE = ItemTable(ERRORS_FILE)
HTML_REPORT = MarkedText(REPORT_FILE, _build_html_element_pattern)
SPEAKER_TURNS = MarkedText(RTTM_FILE, build_speaker_line_pattern)


@dataclass(frozen=True)
class OutputSpec:
    """Everything that one command stores in its output directory, besides `errors.csv`.

    Attributes:
        command: The command's name, which is stored in the directory.
        artifacts: A file belongs to the first artifact that matches it.
        erase_state: Removes a person from the state database and the persistent directory, if the command keeps
            names there.
    """

    command: str
    artifacts: tuple[Artifact, ...]
    erase_state: Callable[["OutputDirectory", str], None] | None = None

    def find_artifact(self, file_name: str) -> Artifact | None:
        if file_name == ERRORS_FILE:
            return ERRORS_TABLE
        for artifact in self.artifacts:
            if artifact.matches(file_name):
                return artifact
        return None
