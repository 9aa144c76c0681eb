"""One canonical ID per person, from the sources' alternate IDs and the user's aliases."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mmid.crawler.schema import Person
from mmid.errors import MmidError
from mmid.manifest.csv_reader import parse_table
from mmid.manifest.inputs import StrPath


def read_aliases(path: StrPath) -> dict[str, str]:
    """Read a CSV file of `alias,person`, and map each alias to the ID at the end of its chain."""
    targets: dict[str, str] = {}
    for row in parse_table(Path(path).read_bytes(), str(path), Path(), required_column="alias").rows:
        alias, person_id = row["alias"], row.get("person", "")
        if not person_id:
            raise MmidError(f"{path} has no person for the alias {alias}; it needs the columns alias,person")
        if alias != person_id and targets.setdefault(alias, person_id) != person_id:
            raise MmidError(f"{path} maps {alias} to both {targets[alias]} and {person_id}; remove one of the rows")
    aliases = {}
    for alias, person_id in targets.items():
        visited_ids = {alias}
        while person_id in targets:
            if person_id in visited_ids:
                raise MmidError(f"{path} has a cycle of aliases that starts at {alias}; remove one of its rows")
            visited_ids.add(person_id)
            person_id = targets[person_id]
        aliases[alias] = person_id
    return aliases


@dataclass(frozen=True)
class PersonIdResolver:
    aliases: dict[str, str] = field(default_factory=dict)
    excluded_ids: set[str] = field(default_factory=set)

    def resolve_ids(self, people: Iterable[Person]) -> dict[str, str]:
        """Map each person's ID to their canonical ID, or to "" if any of their IDs is excluded.

        IDs that are linked as alternates or aliases form a connected component. Its canonical ID is the smallest alias
        target, or else the smallest main ID that is nobody's alternate, or else the smallest main ID.
        """
        people = set(people)
        links = [(person.id, alternate_id) for person in people for alternate_id in person.alternate_ids]
        neighbors: defaultdict[str, set[str]] = defaultdict(set)
        for left_id, right_id in [*links, *self.aliases.items()]:
            neighbors[left_id].add(right_id)
            neighbors[right_id].add(left_id)
        main_ids = {person.id for person in people}
        alternate_ids = {alternate_id for _, alternate_id in links}
        preference_tiers = [set(self.aliases.values()), main_ids - alternate_ids, main_ids]
        canonical_ids: dict[str, str] = {}
        for person_id in main_ids:
            if person_id not in canonical_ids:
                component = _find_connected_ids(person_id, neighbors)
                candidates = next(component & tier for tier in preference_tiers if component & tier)
                canonical_ids |= dict.fromkeys(component, "" if component & self.excluded_ids else min(candidates))
        return canonical_ids

    def find_misspelled_ids(self, people: Iterable[Person]) -> dict[str, str]:
        """Map each of the user's unknown IDs to a known one that differs only in case or leading zeros.

        Spreadsheets drop leading zeros.
        """
        known_ids = {person_id for person in people for person_id in person.all_ids}
        known_by_key = {_get_fuzzy_key(person_id): person_id for person_id in sorted(known_ids)}
        unknown_ids = sorted({*self.aliases, *self.aliases.values(), *self.excluded_ids} - known_ids)
        return {
            person_id: known_by_key[_get_fuzzy_key(person_id)]
            for person_id in unknown_ids
            if _get_fuzzy_key(person_id) in known_by_key
        }


def _find_connected_ids(start_id: str, neighbors: defaultdict[str, set[str]]) -> set[str]:
    component = {start_id}
    stack = [start_id]
    while stack:
        new_ids = neighbors[stack.pop()] - component
        component |= new_ids
        stack += new_ids
    return component


def _get_fuzzy_key(person_id: str) -> str:
    return person_id.lower().lstrip("0")
