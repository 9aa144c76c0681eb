"""Synthetic sign images and records."""

import cv2
import numpy as np

from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from mmid.signs.datasets import SignSample
from support.media import save_image

SIGNS = ("fist", "flat", "up")
SKIN_COLOR = (224, 172, 140)
_BAR_ENDPOINTS = {"up": ((24, 3), (24, 44)), "flat": ((3, 24), (44, 24))}


def make_hand_image(sign, signer_index, take_index=0):
    """Return a 48-pixel RGB image of a disk with a vertical bar ("up"), a horizontal bar ("flat") or none ("fist")."""
    image = np.full((48, 48, 3), 10 + 5 * signer_index, np.uint8)
    cv2.circle(image, (22 + signer_index, 22 + take_index), 9, SKIN_COLOR, -1)
    if sign in _BAR_ENDPOINTS:
        cv2.line(image, *_BAR_ENDPOINTS[sign], SKIN_COLOR, 9)
    return image


def save_sign_dataset(directory, signer_count=5, take_count=4):
    """Write `directory`/<signer>/<sign>/<take>.png, and return the rows of the equivalent table."""
    rows = []
    for signer_index in range(signer_count):
        for sign in SIGNS:
            for take_index in range(take_count):
                path = directory / f"s{signer_index}/{sign}/{take_index}.png"
                save_image(path, make_hand_image(sign, signer_index, take_index))
                rows.append({"path": path, "sign": sign, "signer": f"s{signer_index}"})
    return rows


def make_sign_sample(sign, signer, fingerprint):
    """Return a sample that has no file. Equal fingerprints stand for equal images."""
    segment = Segment(f"/{signer}/{fingerprint}.png", extra={"sign": sign, "signer": signer})
    return SignSample.from_item(Item.from_segment(segment, fingerprint))
