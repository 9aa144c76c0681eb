"""Reading and writing of images as upright 8-bit RGB arrays."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from mmid.errors import ItemError

ImageArray = NDArray[Any]  # shape (height, width, 3), uint8, RGB

MAX_PIXELS = 120_000_000
CROP_JPEG_QUALITY = 95
THUMBNAIL_JPEG_QUALITY = 75
# Stored as a JPEG comment, so that an aligned crop is recognized wherever it is copied, with or without its table.
ALIGNED_CROP_MARKER = b"mmid aligned face 1"

Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)


def read_image(path: str) -> tuple[ImageArray, bool]:
    """Decode an image and apply its EXIF orientation.

    Returns:
        The image, and whether the file has the marker that `write_face_crop` writes.

    Raises:
        ItemError: The file is unreadable, corrupt, not an image, or larger than `MAX_PIXELS`.
    """
    size_error = ItemError(f"is larger than the limit of {MAX_PIXELS // 10**6} megapixels", code="image_too_large")
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise size_error
            has_crop_marker = image.info.get("comment") == ALIGNED_CROP_MARKER
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # 16-bit grayscale, which convert() would clip
                return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3), has_crop_marker
            image.info.pop("transparency", None)
            return np.asarray(image.convert("RGB")), has_crop_marker
    except UnidentifiedImageError:
        raise ItemError("is not an image", code="not_an_image") from None
    except Image.DecompressionBombError:
        raise size_error from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        if isinstance(error, OSError) and error.errno:
            raise ItemError.from_os_error(error) from None
        raise ItemError(f"is a corrupt image: {error}", code="corrupt_image") from None


def write_face_crop(path: Path, crop: ImageArray) -> None:
    """Write an aligned crop as a JPEG file with `ALIGNED_CROP_MARKER`."""
    Image.fromarray(crop).save(path, "JPEG", quality=CROP_JPEG_QUALITY, comment=ALIGNED_CROP_MARKER)


def encode_thumbnail(path: str, max_side_pixels: int) -> bytes:
    """Return the image at `path` as JPEG data, downscaled to fit a square of `max_side_pixels`."""
    image = Image.fromarray(read_image(path)[0])
    image.thumbnail((max_side_pixels, max_side_pixels), Image.Resampling.BILINEAR)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=THUMBNAIL_JPEG_QUALITY)
    return buffer.getvalue()


def encode_palette_png(values: NDArray[Any], palette: NDArray[np.uint8]) -> bytes:
    """Return PNG data with one pixel per value.

    Args:
        values: Shape (height, width), from 0 to 1. Each is rounded to the nearest palette entry.
        palette: RGB colors, shape (color_count, 3), with at most 256 entries.
    """
    image = Image.fromarray(np.rint(values * (len(palette) - 1)).astype(np.uint8))
    image.putpalette(palette.tobytes())
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
