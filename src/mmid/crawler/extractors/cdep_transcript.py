"""Parsing of the Romanian Chamber's transcripts: timed blocks of text, their speakers, and who is in the chair."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from mmid.crawler.extractors.parsing import Element, extract_text, normalize_text, parse_html, parse_number
from mmid.crawler.schema import SKIP_INTERJECTION, SKIP_NO_SPEAKER, SKIP_NO_TIMES, SKIP_SEVERAL_SPEAKERS

# A block starts with <!-- START=<id>,<start_ms>,<end_ms> --> and ends with <!-- END -->.
_BLOCK_MARKER = re.compile(r"<!--\s*(?:START=([^<>]{0,60}?)|END)\s*-->", re.IGNORECASE)
_HONORIFIC = re.compile(r"^(domnul|doamna|domni[sşș]oara) ", re.IGNORECASE)
_INTERJECTION_LABEL = re.compile(r"^(o )?voc[ei]\b|\bdin sala\b")
_CHAIR_ANNOUNCEMENT = re.compile(r"(?=.*\b(sedint|lucrar))(?=.*\b(condu[sc]|prezid))")
_LABEL_PLACEHOLDER = "\ue000"  # replaces each speaker label in the text

NameWords = frozenset[str]


@dataclass(frozen=True, order=True)
class Mandate:
    """A member's seat in one legislature."""

    legislature: int
    chamber: int
    member_number: int

    @property
    def id(self) -> str:
        """A person ID, and the key under which the page cache stores the member's other IDs."""
        return f"cdep-{self.legislature}-{self.chamber}-{self.member_number}"

    @classmethod
    def from_link(cls, href: str) -> "Mandate | None":
        if not re.search(r"structura\d*\.mp\?", href):
            return None
        query = {"cam": ["2"]} | parse_qs(urlsplit(href).query)
        values = [query.get(key, [""])[0] for key in ("leg", "cam", "idm")]
        return cls(*map(int, values)) if all(map(str.isdecimal, values)) else None


@dataclass(frozen=True)
class Speaker:
    name: str
    mandate: Mandate | None  # None for a guest
    is_interjecting: bool  # speaks from the floor, not at a microphone
    profile_href: str = field(compare=False)


@dataclass
class Block:
    id: str  # empty for the text between timed blocks
    start: float  # seconds; NaN if unknown
    end: float
    speakers: list[Speaker]  # one per label, in order
    starts_with_label: bool
    text: str
    chair_names: list[NameWords]  # announced in its stage directions


@dataclass(frozen=True)
class Speech:
    block: Block
    speaker: Speaker
    is_chair: bool


def fold_text(text: str) -> str:
    """Remove case and diacritics, since the site uses both ş and ș."""
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(character for character in decomposed if not unicodedata.combining(character)).casefold()


def split_name(name: str) -> NameWords:
    """Return the words as a set, since the family name is first on some pages and last on others."""
    return frozenset(re.findall(r"\w+", fold_text(name)))


def parse_blocks(markup: str) -> list[Block]:
    """Parse each block separately, so that an unclosed tag cannot affect the next."""
    parts = _BLOCK_MARKER.split(markup)
    markers = [None, *parts[1::2]]
    if markers[-1]:
        raise ValueError("the page ends inside a block")
    return list(map(_parse_block, markers, parts[::2]))


def assign_speakers(blocks: list[Block]) -> Iterator[Speech | str]:
    """For each timed block with text, yield its `Speech` or the reason for skipping it."""
    announcements = [block for block in blocks if block.chair_names]
    later_chair_names = [name for block in announcements[1:] for name in block.chair_names]
    speaker: Speaker | None = None
    chair_names: list[NameWords] = []
    for block in blocks:
        block_speakers: set[Speaker | None] = set(block.speakers)
        if not block.starts_with_label:
            block_speakers.add(speaker)  # the previous speaker continues
        if block.speakers:
            speaker = block.speakers[-1]
        is_first_announcement = bool(announcements) and block is announcements[0]
        if is_first_announcement:
            # It also names those who take the chair later, and who speak as members until then.
            first_name = block.chair_names[0]
            chair_names = [name for name in block.chair_names if name == first_name or name not in later_chair_names]
        if block.id and block.text:
            if not block.start < block.end:
                yield SKIP_NO_TIMES
            elif len(block_speakers) > 1:
                yield SKIP_SEVERAL_SPEAKERS
            elif speaker is None:
                yield SKIP_NO_SPEAKER
            elif speaker.is_interjecting:
                yield SKIP_INTERJECTION
            else:
                yield Speech(block, speaker, is_chair=any(_matches_name(speaker, name) for name in chair_names))
        if block.chair_names and not is_first_announcement:
            chair_names = block.chair_names
            speaker = None


def _matches_name(speaker: Speaker, name: NameWords) -> bool:
    speaker_words = split_name(speaker.name)
    return len(speaker_words) > 1 and (speaker_words <= name or name <= speaker_words)


def _parse_block(marker: str | None, markup: str) -> Block:
    root = parse_html(markup.replace(_LABEL_PLACEHOLDER, ""))
    for element in root.xpath("//script | //style | //div[@id='MaiMulte']"):
        element.drop_tree()
    speakers = _extract_speakers(root, is_timed_block=bool(marker))
    chair_names = _extract_chair_names(root)
    labeled_text = extract_text(root)
    block_id, start_ms, end_ms = [*(marker or "").split(","), "", ""][:3]
    return Block(
        block_id.strip(),
        start=parse_number(start_ms) / 1000,
        end=parse_number(end_ms) / 1000,
        speakers=speakers,
        starts_with_label=labeled_text.startswith(_LABEL_PLACEHOLDER),
        text=normalize_text(re.sub(rf"{_LABEL_PLACEHOLDER} ?(\([^()]{{0,200}}\))? ?:?", " ", labeled_text)),
        chair_names=chair_names,
    )


def _extract_speakers(root: Element, *, is_timed_block: bool) -> list[Speaker]:
    """Return the speakers, and replace their labels in the tree with a placeholder."""
    speakers = []
    for label in _find_speaker_labels(root):
        # Headings between blocks name members too, so there a label needs a colon.
        if is_timed_block or _is_followed_by_colon(label):
            speakers.append(_parse_speaker(label))
            label.clear(keep_tail=True)
            label.text = _LABEL_PLACEHOLDER
    return speakers


def _find_speaker_labels(root: Element) -> list[Element]:
    """A label is blue text, or a bold link to a profile."""
    blue = "font[translate(@color, 'f', 'F')='#0000FF']"
    link = "a[contains(@href, '.mp?')][ancestor::b or ancestor::strong or .//b or .//strong]"
    labels = root.xpath(f"//{blue}[not(ancestor::{blue})] | //{link}[not(.//{blue} or ancestor::{blue})]")
    return [label for label in labels if re.search(r"\w", label.text_content())]


def _is_followed_by_colon(label: Element) -> bool:
    return extract_text(label).endswith(":") or bool(re.match(r"\s*(\([^()]*\))?\s*:", _get_following_text(label)))


def _parse_speaker(label: Element) -> Speaker:
    name = _HONORIFIC.sub("", extract_text(label)).rstrip(": ")
    href = next(iter(label.xpath("ancestor-or-self::a/@href | .//a/@href")), "")
    is_interjecting = bool(
        _INTERJECTION_LABEL.search(fold_text(name))
        or re.match(r"\s*\(\s*din sala", fold_text(_get_following_text(label)))
    )
    return Speaker(name, Mandate.from_link(href), is_interjecting, href)


def _get_following_text(element: Element) -> str:
    # libxml2 stops early for a fixed position, but scans the entire page for a range of positions.
    return "".join(text for position in range(1, 5) for text in element.xpath(f"following::text()[{position}]"))


def _extract_chair_names(root: Element) -> list[NameWords]:
    """Remove the stage directions from the tree, and return the chairs that they announce."""
    chair_names = []
    for italic in root.xpath("//i[not(ancestor::i)] | //em[not(ancestor::i or ancestor::em)]"):
        text = extract_text(italic)
        if _LABEL_PLACEHOLDER not in text and _is_stage_direction(italic, text):
            chair_names += _parse_chair_announcement(text)
            italic.drop_tree()
    return chair_names


def _is_stage_direction(italic: Element, text: str) -> bool:
    """Italics inside a sentence, without parentheses, are spoken words."""
    previous_sibling = italic.getprevious()
    preceding_text = (italic.getparent().text if previous_sibling is None else previous_sibling.tail) or ""
    is_inside_sentence = re.search(r"[\w,]\s*$", preceding_text) or re.match(r"\s*[a-zăâîşșţț,]", italic.tail or "")
    return text.startswith("(") or not is_inside_sentence


def _parse_chair_announcement(text: str) -> list[NameWords]:
    if not _CHAIR_ANNOUNCEMENT.match(fold_text(text)):
        return []
    without_secretaries = re.sub(r"\basista[tţț][^.]*", "", text, flags=re.IGNORECASE)
    names = []
    for match in re.finditer(r"\b(?:domnul|doamna|domni[isşș]\w*) ([^,.;)]+)", without_secretaries, re.IGNORECASE):
        for phrase in re.split(r" [sşș]i ", match[1]):
            names.append(split_name(" ".join(word for word in phrase.split() if word[0].isupper())))
    return [name for name in names if len(name) > 1]
