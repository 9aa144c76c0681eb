import numpy as np

from mmid.choices import Crop
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.signs.bounding_box import BoundingBox
from mmid.signs.model import PreprocessingConfig
from mmid.signs.preprocessing import crop_square, preprocess_items
from support.media import save_image


def test_crop_preserves_aspect_ratio():
    image = np.zeros((100, 100, 3), np.uint8)
    image[30:70, 40:60] = 255
    is_foreground = crop_square(image, BoundingBox(40, 30, 20, 40), 20)[:, :, 0] > 127
    assert (is_foreground.any(1).sum(), is_foreground.any(0).sum()) == (20, 10)


def test_crop_none_ignores_bbox():
    image = np.zeros((32, 32, 3), np.uint8)
    image[:16, :16] = 255
    segment = Segment(str(save_image("hand.png", image)), extra={"x": "0", "y": "0", "w": "16", "h": "16"})
    items = [Item.from_segment(segment, "fingerprint")]
    assert preprocess_items(items, PreprocessingConfig(Crop.BOX, 16, 3), 1).images.min() == 255
    uncropped = preprocess_items(items, PreprocessingConfig(Crop.NONE, 16, 1), 1).images[0]
    assert (uncropped.shape, uncropped.mean()) == ((1, 16, 16), 255 / 4)
