import pytest

from mmid.manifest.segment import Segment
from mmid.reports.page import create_media_card, render_page


@pytest.mark.parametrize(
    ("start", "end", "fragment"), [(None, None, "#t=0"), (1.5, None, "#t=1.5"), (None, 3.0, "#t=0,3")]
)
def test_audio_card_links_to_interval(tmp_path, start, end, fragment):
    card = create_media_card(Segment(str(tmp_path / "a#.wav"), start, end), "", tmp_path / "out")
    assert card.media_url == f"../a%23.wav{fragment}"


def test_unreadable_image_is_reported_in_caption(tmp_path):
    card = create_media_card(Segment(str(tmp_path / "missing.png"), extra={"signer": "ana"}), "0.5", tmp_path)
    assert card.caption.startswith("0.5 (cannot be read")
    assert (card.media_url, card.image_url, card.person) == ("", "", "ana")


def test_page_without_script_allows_none_and_replaces_surrogates():
    html = render_page("page.html", title="Title", summary="a\udcffb", notes=["<note>"], failure_count=0)
    assert "script-src 'none'" in html
    assert "<p>a?b</p>" in html
    assert "&lt;note&gt;" in html
