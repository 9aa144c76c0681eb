import math
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.media.container_cache import ContainerCache
from mmid.media.recording import open_recording, probe_duration
from mmid.media.video import FrameReader
from support.media import make_silence, run_ffmpeg, save_audio, save_image, save_video

GRAY_FRAME = np.full((64, 96, 3), 128, np.uint8)


@pytest.fixture
def video_path():
    return str(save_video("a.mp4", (GRAY_FRAME, 20)))


def test_clamp_interval_limits_end_to_duration(video_path):
    with open_recording(video_path) as recording:
        assert recording.clamp_interval(Interval(1.0, 2.0)) == (1, 2)
        assert recording.clamp_interval(Interval(1.0, math.inf)) == pytest.approx((1, 20), abs=0.1)
        with pytest.raises(ItemError, match="past the end of the file"):
            recording.clamp_interval(Interval(21.0, 22.0))


def test_clamp_interval_ignores_wav_header():
    with open_recording(str(save_audio("a.wav", make_silence(1)))) as recording:
        assert recording.clamp_interval(Interval(5.0, 9.0)) == (5, 9)


def test_missing_file_is_transient_and_invalid_file_is_permanent():
    Path("text.mp4").write_text("hello")
    for path, code, is_permanent in (("missing.mp4", "unreadable", False), ("text.mp4", "invalid_media", True)):
        with pytest.raises(ItemError) as error_info:
            probe_duration(path)
        assert (error_info.value.code, error_info.value.is_permanent) == (code, is_permanent)


def test_probe_duration_rejects_images_and_truncated_video(video_path):
    assert probe_duration(video_path) == pytest.approx(20, abs=0.1)
    with pytest.raises(ItemError, match="is not audio or video"):
        probe_duration(str(save_image("a.png", GRAY_FRAME)))
    run_ffmpeg("-i a.mp4 -c copy half.mkv")
    os.truncate("half.mkv", os.path.getsize("half.mkv") // 2)
    with pytest.raises(ItemError, match="is truncated"):
        probe_duration("half.mkv")


def test_container_is_cached_only_after_a_reusable_read(video_path):
    cache = ContainerCache()
    with open_recording(video_path, cache):
        pass
    assert cache.pop(video_path) is None

    with open_recording(video_path, cache) as first_recording:
        FrameReader(first_recording, 2, 0.5).read_cheapest_frame(2, 4)
    assert pickle.loads(pickle.dumps(cache)).pop(video_path) is None
    with open_recording(video_path, cache) as second_recording:
        assert second_recording.container is first_recording.container
        assert FrameReader(second_recording, 19, 0.5).read_next_frame(25) is None
    assert cache.pop(video_path) is None
