"""Samples the speaker's face at regular steps through a video."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mmid.choices import FaceSelection
from mmid.manifest.interval import Interval
from mmid.media.image import ImageArray
from mmid.media.recording import Recording
from mmid.media.video import FrameReader
from mmid.models.face_detection.base import FaceDetection, FaceDetector
from mmid.vision.alignment import align_face
from mmid.vision.detection import detect_in_roi, refine_detection
from mmid.vision.face_selection import (
    RejectionReason,
    filter_insets,
    reject_if_blurred,
    reject_if_tiny_or_inset,
    select_face,
)

DETECTION_PIXELS = 320  # the longer side of the downscaled frame
ATTEMPTS_PER_STEP = 4

# A single face is tracked by ROI detection for this many frames, as long as the background is static.
MAX_TRACKED_FRAMES = 3
MOTION_THRESHOLD_GRAY_LEVELS = 24
# The head and the torso may move. Each region is (half width, top) in face sides from the face's center, and
# extends to the bottom of the frame.
SPEAKER_REGIONS = ((1.2, -1.2), (2.5, 0.5))
# As a fraction of the face's area. A second face that made `dominant` ambiguous would cover twice as much.
MAX_BACKGROUND_MOTION_AREA = 0.25


@dataclass(frozen=True)
class _Track:
    reference_frame: ImageArray  # the downscaled frame of the last full-frame detection
    face: FaceDetection  # the latest position, in full-resolution pixels
    tracked_frame_count: int = 0


class FaceTracker:
    """Finds the speaker's face in the frames of one interval, which must be passed in order.

    Faces in wide shots and insets are assumed not to be the speaker's.
    """

    def __init__(
        self,
        detector: FaceDetector,
        selection: FaceSelection,
        min_face_pixels: float,
        *,
        allow_edge_faces: bool = False,
    ) -> None:
        self._detector = detector
        self._selection = selection
        self._min_face_pixels = min_face_pixels
        self._allow_edge_faces = allow_edge_faces
        self._track: _Track | None = None

    def extract_crop(self, frame: ImageArray) -> ImageArray | RejectionReason:
        """Return the aligned crop of the speaker's face, or the reason for rejecting `frame`."""
        frame_size = np.array(frame.shape[1::-1], float)
        downscaled_size = (frame_size * min(1, DETECTION_PIXELS / frame_size.max())).round().clip(1).astype(int)
        # Video is smooth enough for bilinear downscaling; area averaging would read every pixel.
        downscaled_frame = cv2.resize(frame, downscaled_size.tolist())

        track, self._track = self._track, None
        face = self._follow_track(track, frame, downscaled_frame) if track else None
        if track and face and not self._get_rejection_reason(face, frame_size):
            self._track = replace(track, face=face, tracked_frame_count=track.tracked_frame_count + 1)
            return reject_if_blurred(align_face(frame, face.landmarks))
        return self._search_full_frame(frame, downscaled_frame, frame_size)

    def _search_full_frame(
        self, frame: ImageArray, downscaled_frame: ImageArray, frame_size: np.ndarray
    ) -> ImageArray | RejectionReason:
        """Detect in all of `downscaled_frame`, and start a track if it shows a single face."""
        scale = frame_size / downscaled_frame.shape[1::-1]
        detections = [face.transform(scale, (scale - 1) / 2) for face in self._detector.detect(downscaled_frame)]
        if not detections:
            return RejectionReason.NO_FACE
        detections = filter_insets(detections, self._selection, frame_size, allow_edge_faces=self._allow_edge_faces)
        face = select_face(detections, self._selection, frame_size)
        if face is None:
            return RejectionReason.AMBIGUOUS
        if rejection_reason := self._get_rejection_reason(face, frame_size):
            return rejection_reason
        face = refine_detection(self._detector, frame, face)
        if len(detections) == 1 and self._selection is FaceSelection.DOMINANT and self._detector.has_landmarks:
            self._track = _Track(downscaled_frame, face)
        return reject_if_blurred(align_face(frame, face.landmarks))

    def _follow_track(self, track: _Track, frame: ImageArray, downscaled_frame: ImageArray) -> FaceDetection | None:
        """Detect the tracked face in its ROI, or return None if a full-frame detection is needed."""
        if track.tracked_frame_count >= MAX_TRACKED_FRAMES or downscaled_frame.shape != track.reference_frame.shape:
            return None
        downscaled_face = track.face.transform(len(downscaled_frame) / len(frame))
        if _has_background_motion(track.reference_frame, downscaled_frame, downscaled_face):
            return None
        detections = detect_in_roi(self._detector, frame, track.face)
        return detections[0] if len(detections) == 1 and detections[0].is_same_face(track.face) else None

    def _get_rejection_reason(self, face: FaceDetection, frame_size: np.ndarray) -> RejectionReason | None:
        return reject_if_tiny_or_inset(face, frame_size, self._min_face_pixels, allow_edge_faces=self._allow_edge_faces)


def _has_background_motion(reference_frame: ImageArray, frame: ImageArray, face: FaceDetection) -> bool:
    """Check whether two frames differ outside the `SPEAKER_REGIONS` of `face`."""
    difference = cv2.cvtColor(cv2.absdiff(frame, reference_frame), cv2.COLOR_RGB2GRAY)
    motion_mask = difference > MOTION_THRESHOLD_GRAY_LEVELS
    for half_width, top_offset in SPEAKER_REGIONS:
        edges = face.center[[0, 0, 1]] + np.array([-half_width, half_width, top_offset]) * face.side_length
        left, right, top = edges.clip(0).astype(int)
        motion_mask[top:, left:right] = False
    return bool(np.count_nonzero(motion_mask) > MAX_BACKGROUND_MOTION_AREA * face.side_length**2)


def sample_faces(
    recording: Recording, tracker: FaceTracker, interval: Interval[float], step_seconds: float
) -> Iterator[tuple[float, ImageArray | RejectionReason]]:
    """Yield a frame's time in seconds and its crop or rejection reason, once per step of `interval`.

    Each step starts with the frame that is cheapest to decode, and retries later frames after a rejection. If the
    whole previous step was rejected, the speaker is off camera, and one attempt per step detects their return.
    """
    start, end = interval
    reader = FrameReader(recording, start, step_seconds / ATTEMPTS_PER_STEP)
    step_index = 0
    earliest = start
    attempt_count = ATTEMPTS_PER_STEP
    while earliest < end:
        first_frame = reader.read_cheapest_frame(earliest, min(start + (step_index + 1) * step_seconds, end))
        if first_frame is None or first_frame.time >= end:
            return
        time, result = first_frame.time, tracker.extract_crop(first_frame.image)
        for attempt in range(1, attempt_count):
            retry_time = first_frame.time + step_seconds * attempt / ATTEMPTS_PER_STEP
            if not isinstance(result, RejectionReason) or retry_time >= end:
                break
            retry_frame = reader.read_next_frame(retry_time) if retry_time > time else None
            if retry_frame and retry_frame.time < end:
                time, result = retry_frame.time, tracker.extract_crop(retry_frame.image)
        yield time, result
        attempt_count = 1 if isinstance(result, RejectionReason) else ATTEMPTS_PER_STEP
        step_index = max(step_index, int((first_frame.time - start) / step_seconds)) + 1
        # The minimum gap prevents near-duplicates from a late frame in one step and an early frame in the next.
        earliest = round(max(start + step_index * step_seconds, time + step_seconds / (ATTEMPTS_PER_STEP + 1)), 6)
