"""Network inputs of an item: an aligned face crop, or windows of audio."""

from collections.abc import Iterator

import numpy as np

from mmid.errors import ItemError
from mmid.manifest.item import Item
from mmid.media import SAMPLE_RATE
from mmid.models.lazy_model import LazyModel

# Longer audio is embedded in windows of this length, so that memory use does not grow with its duration.
MAX_WINDOW_SAMPLES = 20 * SAMPLE_RATE
MIN_WINDOW_SAMPLES = SAMPLE_RATE // 4
SILENCE_PEAK_TO_PEAK = 1e-4


def read_face_crop(item: Item, detector: LazyModel) -> tuple[np.ndarray, bool]:
    """Return the item's aligned face crop, and whether `detector` was needed to align it."""
    # Imported here, so that a run whose embeddings are all cached loads no decoder.
    from mmid.choices import FaceSelection
    from mmid.media.image import read_image
    from mmid.vision.face_selection import RejectionReason, is_aligned_crop, select_face_crop

    image, has_crop_marker = read_image(item.path)
    if is_aligned_crop(image, has_crop_marker):
        return image, False
    crop = select_face_crop(detector.get(), image, FaceSelection.CENTRAL, min_sharpness=0)
    if crop is RejectionReason.NO_FACE:
        raise ItemError("shows no face", code="no_face")
    if isinstance(crop, RejectionReason):
        raise ItemError("shows two equally central faces", code="ambiguous_face")
    return crop, True


def read_audio_windows(item: Item) -> Iterator[np.ndarray]:
    """Yield the item's audio in consecutive windows, skipping those that are silent or too short."""
    from mmid.media.audio import read_audio, split_into_blocks
    from mmid.media.recording import open_recording

    has_window = False
    with open_recording(item.path) as recording:
        interval = recording.clamp_interval(item.interval)
        for window in split_into_blocks(read_audio(recording, interval), MAX_WINDOW_SAMPLES):
            if len(window) >= MIN_WINDOW_SAMPLES and np.ptp(window) > SILENCE_PEAK_TO_PEAK:
                has_window = True
                yield window
        if read_error := recording.get_read_error(interval):
            raise ItemError(read_error, code="incomplete_media")
    if not has_window:
        raise ItemError(f"is silent, or shorter than {MIN_WINDOW_SAMPLES / SAMPLE_RATE} s", code="silent_audio")
