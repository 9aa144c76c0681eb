import contextlib
import time

from hypothesis import given
from hypothesis import strategies as st

from mmid.crawler.extractors.cdep_transcript import assign_speakers, parse_blocks
from mmid.crawler.extractors.parsing import UnknownLayoutError, wrap_parse_errors
from support.mock_site import make_cdep_speaker

MARKUP_FRAGMENTS = [
    *["<!-- START=1,0,900 -->", "<!-- START=2,x,inf -->", "<!-- END -->", "<i>", "</i>", "<b>", "(", ")", ":", "\0"],
    make_cdep_speaker("Domnul A B", 1),
    make_cdep_speaker("Voci"),
    "Ședința a fost condusă de domnul A B",
    '<a href="structura.mp?idm=[">',
]


@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS) | st.text(max_size=5), max_size=30))
def test_arbitrary_markup_gives_valid_speeches_or_layout_error(fragments):
    with contextlib.suppress(UnknownLayoutError):
        with wrap_parse_errors("a transcript", "page"):
            blocks = parse_blocks("".join(fragments))
        for speech in assign_speakers(blocks):
            assert isinstance(speech, str) or (speech.block.start < speech.block.end and speech.block.text)


def test_long_transcript_without_markers_is_not_parsed_in_quadratic_time():
    start_time = time.thread_time()
    (block,) = parse_blocks((make_cdep_speaker("Domnul A B") + "<p>Da. <i>(Aplauze.)</i>") * 10_000)
    assert len(block.speakers) == 10_000
    assert time.thread_time() - start_time < 8
