import io

import numpy as np
import pytest
from PIL import Image

from mmid.errors import ItemError
from mmid.media.image import encode_palette_png, encode_thumbnail, read_image, write_face_crop
from support.media import save_image

GRAY_IMAGE = np.full((40, 80, 3), 128, np.uint8)


def test_only_face_crops_have_the_marker(tmp_path):
    write_face_crop(tmp_path / "crop.jpg", GRAY_IMAGE)
    assert b"mmid aligned face 1" in (tmp_path / "crop.jpg").read_bytes()
    assert read_image("crop.jpg")[1]
    assert not read_image(str(save_image("plain.jpg", GRAY_IMAGE)))[1]


def test_oversized_image_is_rejected(monkeypatch):
    monkeypatch.setattr("mmid.media.image.MAX_PIXELS", 1000)
    with pytest.raises(ItemError, match="megapixels"):
        read_image(str(save_image("a.png", GRAY_IMAGE)))


def test_thumbnail_preserves_aspect_ratio():
    assert Image.open(io.BytesIO(encode_thumbnail(str(save_image("a.png", GRAY_IMAGE)), 20))).size == (20, 10)


def test_palette_png_rounds_to_nearest_color():
    palette = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
    image = Image.open(io.BytesIO(encode_palette_png(np.array([[0.1, 0.4, 0.9]]), palette)))
    assert np.array_equal(image.convert("RGB"), [palette])
