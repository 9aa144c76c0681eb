"""Generate small image, audio and video files."""

import hashlib
import subprocess
from functools import cache
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import soundfile
from PIL import Image

from audio_loading import load_audio
from mock_parliament import (
    FRAME_RATE,
    SAMPLE_RATE,
    VOICES,
    load_orl_faces,
    render_frame,
    synthesize_speech,
    write_video,
)
from support.cli import split_arguments

__all__ = [
    "FRAME_RATE",
    "SAMPLE_RATE",
    "compute_face_correlation",
    "load_audio",
    "load_orl_faces",
    "make_portrait",
    "make_silence",
    "make_speech",
    "read_gray_pixels",
    "run_ffmpeg",
    "save_audio",
    "save_image",
    "save_video",
]

_encoded_videos: dict[tuple, bytes] = {}


def run_ffmpeg(*parts):
    """Run imageio-ffmpeg's bundled binary, so that test inputs do not depend on the ffmpeg version on PATH."""
    (executable,) = Path(imageio_ffmpeg.__file__).parent.glob("binaries/ffmpeg-*")
    subprocess.run([executable, "-nostdin", "-v", "error", "-y", *split_arguments(parts)], check=True)


def make_portrait(person_index, image_index=0):
    """Return an RGB frame, shape (270, 480, 3), that shows one ORL face."""
    return render_frame(load_orl_faces()[person_index][image_index])


@cache
def make_speech(voice_index=0):
    """Return about five seconds of synthesized speech at SAMPLE_RATE. The array is shared: do not modify it."""
    text = "The committee has read the new budget, and finds that it will help every region."
    return synthesize_speech(text, VOICES[voice_index])


def make_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def save_image(path, pixels, **pillow_options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **pillow_options)
    return path


def save_audio(path, samples, sample_rate=SAMPLE_RATE):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate)
    return path


def save_video(path, *scenes, audio=None, key_frame_seconds=2):
    """Write a video of still scenes, each a pair (RGB image, seconds). Equal videos are encoded once per process."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    audio = make_silence(0) if audio is None else audio
    scene_keys = tuple((_hash_array(image), seconds) for image, seconds in scenes)
    cache_key = (path.suffix, scene_keys, _hash_array(audio), key_frame_seconds)
    if cache_key in _encoded_videos:
        path.write_bytes(_encoded_videos[cache_key])
    else:
        frames = (image for image, seconds in scenes for _ in range(round(seconds * FRAME_RATE)))
        write_video(path, frames, audio, key_frame_seconds)
        _encoded_videos[cache_key] = path.read_bytes()
    return path


def read_gray_pixels(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("L"), float)


def compute_face_correlation(first_path, second_path):
    """Return the Pearson correlation of the central face regions of two crops."""
    first_face, second_face = (read_gray_pixels(path)[55:118, 52:108].ravel() for path in (first_path, second_path))
    return np.corrcoef(first_face, second_face)[0, 1]


def _hash_array(array):
    return array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).digest()
