import pytest

from mmid.crawler.extractors.parsing import ensure_list, extract_text, normalize_text, parse_html
from support.crawling import CDEP_BLOCK, DAY, DAY_OPTIONS, run_crawl


def test_block_elements_separate_words_and_inline_elements_do_not():
    assert extract_text(parse_html("<p>a<b>b</b>c</p>d<br>e<!-- comment -->")) == "abc d e"


def test_normalized_text_is_one_encodable_line():
    assert normalize_text(" a\0\ud800\n b ") == "a b"


def test_object_and_null_become_lists():
    assert [ensure_list(value) for value in ({"a": 1}, None, [1, 2])] == [[{"a": 1}], [], [1, 2]]


@pytest.mark.parametrize(
    ("source", "path", "exit_code"),
    [
        ("cdep", "/ords/pls/steno/steno2015.calendar?an=2026", 1),
        ("cdep", "/ords/pls/steno/steno2015.data?dat=20260505", 3),
        ("cdep", "/ords/pls/steno/steno2015.stenograma?ids=9", 3),
        ("riksdag", "/dokumentlista/", 1),
        ("riksdag", "/dokumentstatus/A.json", 3),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_unknown_layout_fails_every_run(mock_site, source, path, exit_code):
    mock_site.add_sitting(9, DAY, CDEP_BLOCK)
    mock_site.add_debate("A", DAY)
    moved_page = "<html><p>We have moved.</p></html>"
    for body in ("[" * 100_000, "", "{}", moved_page, moved_page):
        mock_site.put(path, body)
        result = run_crawl(mock_site, "--no-video", DAY_OPTIONS, source=source, exit_code=exit_code)
        assert "cannot be parsed as" in result.stderr
