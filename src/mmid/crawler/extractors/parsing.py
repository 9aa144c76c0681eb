"""Lenient parsing of HTML and JSON values, shared by the extractors."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lxml import etree, html

from mmid.errors import ItemError
from mmid.manifest.csv_reader import MAX_CELL_CHARACTERS

Element = Any  # lxml has no type stubs

_BLOCK_TAGS = {"p", "br", "div", "td", "li"}
# Control characters, and the lone surrogates that JSON allows but UTF-8 cannot encode.
_INVALID_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class UnknownLayoutError(ItemError):
    """A page has an unexpected structure. It is transient, so that every run fails until the extractor is fixed."""

    def __init__(self, expected_content: str, url: str) -> None:
        message = f"cannot be parsed as {expected_content}; the site's layout may have changed"
        super().__init__(message, code="unknown_layout", is_permanent=False, url=url)


@contextmanager
def wrap_parse_errors(expected_content: str, url: str) -> Iterator[None]:
    """Convert the exceptions that data of the wrong structure causes into `UnknownLayoutError`."""
    try:
        yield
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError, RecursionError, etree.LxmlError):
        raise UnknownLayoutError(expected_content, url) from None


def parse_html(markup: str) -> Element:
    parser = html.HTMLParser(huge_tree=True, remove_comments=True, encoding="utf-8")
    return html.document_fromstring(f"<html>{_INVALID_CHARACTERS.sub(' ', markup)}".encode(), parser)


def normalize_text(value: object) -> str:
    """Return one line that fits a CSV cell, with whitespace collapsed. A falsy value gives an empty string."""
    return " ".join(_INVALID_CHARACTERS.sub(" ", str(value or "")).split())[: MAX_CELL_CHARACTERS - 1]


def extract_text(element: Element) -> str:
    """Return the normalized text content, with a space at each block boundary."""
    parts = []
    for event, node in etree.iterwalk(element, events=("start", "end")):
        if node.tag in _BLOCK_TAGS:
            parts.append(" ")
        if event == "start":
            parts.append(node.text or "")
        elif node is not element:
            parts.append(node.tail or "")
    return normalize_text("".join(parts))


def ensure_list(value: Any) -> list[Any]:
    """Some APIs send a list of one as an object, and an empty list as null."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def parse_number(value: object) -> float:
    """Return NaN for a missing or invalid value. `Sitting.add_turn` skips a turn with such a time."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan
