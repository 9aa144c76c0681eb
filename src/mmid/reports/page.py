"""Rendering of `report.html` pages. A page is one file that needs no network; audio plays from the clips' files."""

import base64
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mmid.errors import ItemError
from mmid.manifest.file_types import is_image
from mmid.manifest.segment import Segment
from mmid.manifest.table import get_relative_path
from mmid.manifest.timestamps import format_seconds

THUMBNAIL_PIXELS = 96


@dataclass(frozen=True)
class MediaCard:
    """A thumbnail or an audio player with a caption, as `templates/cards.html` renders it."""

    caption: str
    file_name: str
    media_url: str  # relative to the page; empty if the file cannot be read
    image_url: str = ""  # empty for audio
    person: str = ""  # the `data-person` attribute, by which `forget` finds the card


def create_media_card(segment: Segment, caption: str, output_root: Path, *, embed_image: bool = True) -> MediaCard:
    """Create the card of a segment for a page in `output_root`.

    With `embed_image`, an image is stored in the page as a thumbnail. Otherwise the page links to its file.
    """
    from mmid.media.image import encode_thumbnail

    media_url = quote(get_relative_path(segment.path, output_root), errors="replace")
    person = segment.person or segment.signer
    card = MediaCard(caption, os.path.basename(segment.path), media_url, person=person)
    if not is_image(segment.path):
        return replace(card, media_url=media_url + _format_time_fragment(segment))
    if not embed_image:
        return replace(card, image_url=media_url)
    try:
        return replace(card, image_url=encode_data_url("jpeg", encode_thumbnail(segment.path, THUMBNAIL_PIXELS)))
    except ItemError as error:
        return replace(card, caption=f"{caption} ({error})", media_url="")


def encode_data_url(image_format: str, image_bytes: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(image_bytes).decode()}"


def render_page(
    template: str,
    *,
    title: str,
    summary: str,
    notes: Sequence[str],
    failure_count: int,
    script: str = "",
    **variables: object,
) -> str:
    """Render a template that extends `page.html`.

    Args:
        template: File name in `templates/`.
        title: The page's heading.
        summary: The command's one-line summary.
        notes: The command's notes, listed under the summary.
        failure_count: Number of rows in `errors.csv`.
        script: File name in `templates/` of the only script that the Content Security Policy allows.
        **variables: The template's own variables.

    Returns:
        HTML that can be encoded as UTF-8: the surrogates of undecodable file names are replaced.
    """
    environment = Environment(
        loader=PackageLoader("mmid.reports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    script_code, script_source = "", "none"
    if script:
        script_code = files("mmid.reports").joinpath("templates", script).read_text(encoding="utf-8")
        script_source = f"sha256-{base64.b64encode(hashlib.sha256(script_code.encode()).digest()).decode()}"
    html = environment.get_template(template).render(
        title=title,
        summary=summary,
        notes=notes,
        failure_count=failure_count,
        script_code=Markup(script_code),
        script_source=script_source,
        **variables,
    )
    return html.encode("utf-8", "replace").decode()


def _format_time_fragment(segment: Segment) -> str:
    """Return the media fragment that limits playback to the segment."""
    fragment = f"#t={format_seconds(segment.start or 0)}"
    return fragment if segment.end is None else f"{fragment},{format_seconds(segment.end)}"
