import re
from pathlib import Path

import pytest

from mmid.crawler.extractors.base import Extractor
from mmid.crawler.extractors.registry import EXTRACTORS, ExtractorSpec, load_extractor_class
from support.cli import PROJECT_ROOT
from support.crawling import DAY, read_videos, run_crawl


@pytest.mark.parametrize("source", EXTRACTORS)
def test_registered_class_implements_interface(source):
    extractor_class = load_extractor_class(source)
    assert issubclass(extractor_class, Extractor)
    assert not extractor_class.__abstractmethods__


def test_new_parliament_takes_one_file_and_one_registry_line(mock_site, sample_videos, monkeypatch):
    """The file is the example in the manual."""
    manual_section = (PROJECT_ROOT / "docs/crawling.md").read_text().partition("## Adding a parliament")[2]
    Path("atlantis.py").write_text(re.search(r"```python\n(.*?)```", manual_section, re.DOTALL)[1])
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(EXTRACTORS, "atlantis", ExtractorSpec("atlantis:AtlantisExtractor", "Atlantis"))

    mock_site.put("/sittings.json", [{"id": "7", "date": DAY}, {"id": "6", "date": "2020-01-01"}])
    speech = {"id": "7-1", "member": "m1", "name": "Ana", "start": 1, "end": 2.5}
    mock_site.put("/sittings/7.json", {"date": DAY, "video": "../7.mp4", "speeches": [speech]})
    mock_site.files["/7.mp4"] = sample_videos[0]
    (row,) = run_crawl(mock_site, "--since 2026-01-01", source="atlantis").rows
    assert (row["person"], row["session"], row["start"], row["end"]) == ("m1", f"{DAY}-atlantis", "1", "2.5")
    assert read_videos([row]) == [sample_videos[0]]
