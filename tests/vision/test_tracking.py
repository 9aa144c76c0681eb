import numpy as np

from mmid.choices import FaceSelection
from mmid.manifest.interval import Interval
from mmid.media.recording import open_recording
from mmid.models.face_detection.base import FaceDetection
from mmid.vision.alignment import LANDMARK_TEMPLATE
from mmid.vision.detection import ROI_PIXELS
from mmid.vision.face_selection import RejectionReason
from mmid.vision.tracking import ATTEMPTS_PER_STEP, MAX_TRACKED_FRAMES, FaceTracker, sample_faces
from support.media import save_video

NOISE_FRAME = np.random.default_rng(0).integers(0, 256, (180, 320, 3), np.uint8)


class StubDetector:
    """Detects one 64-pixel face in the center of every image, unless `has_face` is false."""

    has_landmarks = True

    def __init__(self, has_face=True):
        self.has_face = has_face
        self.full_frame_count = 0

    def detect(self, image):
        self.full_frame_count += image.shape[:2] != (ROI_PIXELS, ROI_PIXELS)
        top_left = np.array(image.shape[1::-1]) / 2 - 32
        face = FaceDetection(np.array([*top_left, 64, 64]), top_left + LANDMARK_TEMPLATE * 64 / 112, 1.0)
        return [face] if self.has_face else []


def count_full_frame_detections(frames, selection=FaceSelection.DOMINANT):
    detector = StubDetector()
    tracker = FaceTracker(detector, selection, min_face_pixels=32)
    for frame in frames:
        assert tracker.extract_crop(frame).shape == (160, 160, 3)
    return detector.full_frame_count


def test_static_face_is_tracked_for_a_limited_number_of_frames():
    assert count_full_frame_detections([NOISE_FRAME] * (MAX_TRACKED_FRAMES + 1)) == 1
    assert count_full_frame_detections([NOISE_FRAME] * (MAX_TRACKED_FRAMES + 2)) == 2


def test_only_dominant_selection_tracks():
    assert count_full_frame_detections([NOISE_FRAME] * 3, FaceSelection.SINGLE) == 3


def test_background_motion_ends_the_track_but_speaker_motion_does_not():
    speaker_motion, background_motion = NOISE_FRAME.copy(), NOISE_FRAME.copy()
    speaker_motion[40:, 100:220] ^= 128
    background_motion[:60, :60] ^= 128
    assert count_full_frame_detections([NOISE_FRAME, speaker_motion]) == 1
    assert count_full_frame_detections([NOISE_FRAME, background_motion]) == 2


def test_retries_stop_after_a_fully_rejected_step():
    detector = StubDetector(has_face=False)
    tracker = FaceTracker(detector, FaceSelection.DOMINANT, min_face_pixels=32)
    with open_recording(str(save_video("a.mp4", (np.zeros((64, 96, 3), np.uint8), 12)))) as recording:
        results = [result for _, result in sample_faces(recording, tracker, Interval(0.0, 12.0), 4)]
    assert results == [RejectionReason.NO_FACE] * 3
    assert detector.full_frame_count == ATTEMPTS_PER_STEP + 2
