from pathlib import Path

from mmid.crawler.person_ids import PersonIdResolver, read_aliases
from mmid.crawler.schema import Person

PEOPLE = [Person("guid", "Ana"), Person("007", "Ana", alternate_ids=("guid",)), Person("008", "Bo")]


def test_alternate_id_resolves_to_main_id():
    assert PersonIdResolver().resolve_ids(PEOPLE) == {"guid": "007", "007": "007", "008": "008"}


def test_alias_of_alternate_id_renames_person():
    assert PersonIdResolver(aliases={"guid": "ana"}).resolve_ids(PEOPLE)["007"] == "ana"


def test_excluding_any_id_excludes_person():
    assert PersonIdResolver(excluded_ids={"guid"}).resolve_ids(PEOPLE) == {"guid": "", "007": "", "008": "008"}


def test_alias_chains_are_flattened():
    Path("aliases.csv").write_text("alias,person\na,b\nb,c\nc,c\n")
    assert read_aliases("aliases.csv") == {"a": "c", "b": "c"}
