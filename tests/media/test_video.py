"""FrameReader skips frames, yet returns exactly the pixels of a full decode."""

import random
from pathlib import Path

import av
import numpy as np
import pytest

from mmid.errors import ItemError
from mmid.media.recording import Recording, open_recording
from mmid.media.video import FrameReader
from support.media import run_ffmpeg

STEP_SECONDS = 0.7
FIXED_GOP = "-g 100 -sc_threshold 0"
LIVE_PRESET = "-preset veryfast -b_strategy 0"


@pytest.fixture(scope="module")
def source_video(tmp_path_factory):
    """Eight seconds of uncompressed video with motion and a fade."""
    path = tmp_path_factory.mktemp("video") / "source.y4m"
    run_ffmpeg("-f lavfi -i mandelbrot=160x96,scroll=h=0.01,fade=in:100:20,format=yuv420p -t 8", path)
    return path


def read_frame_per_step(path):
    with open_recording(path) as recording:
        reader = FrameReader(recording, 0, STEP_SECONDS / 2)
        return [reader.read_cheapest_frame(time, time + STEP_SECONDS) for time in np.arange(0, 7.5, STEP_SECONDS)]


@pytest.mark.parametrize(
    ("file_name", "ffmpeg_options", "max_decoded_ratio"),
    [
        ("live.mp4", LIVE_PRESET, 0.35),
        ("live.mkv", f"{LIVE_PRESET} -profile:v main -slices 3", 0.35),
        ("strict-pyramid.mp4", f"{LIVE_PRESET} -b-pyramid strict -bf 6", 0.35),
        ("open-gop.mp4", f"{LIVE_PRESET} -x264-params open-gop=1", 1),
        ("16-b-frames.mp4", f"{LIVE_PRESET} -bf 16", 1),
        ("interlaced.mp4", f"{LIVE_PRESET} -x264-params fake-interlaced=1", 1),
        ("live.ts", f"-c:v libx264 {LIVE_PRESET}", 1),
        ("no-b-frames.mp4", "-preset ultrafast", 1),
        ("three-references.mp4", "-b_strategy 0", 1),
        ("variable-references.mp4", "-b_strategy 0 -x264-params zones=0,60,ref=1", 1.2),
    ],
)
def test_frame_skipping_is_pixel_exact(monkeypatch, source_video, file_name, ffmpeg_options, max_decoded_ratio):
    run_ffmpeg("-i", source_video, FIXED_GOP, ffmpeg_options, file_name)
    with av.open(file_name) as container:
        start_offset = container.start_time / av.time_base
        expected_images = {
            round(frame.time - start_offset, 2): frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)
        }
    decoded_packets = []
    decode_packet = Recording.decode_packet

    def record_and_decode(recording, packet):
        decoded_packets.append(packet)
        return decode_packet(recording, packet)

    monkeypatch.setattr(Recording, "decode_packet", record_and_decode)
    for step_index, frame in enumerate(read_frame_per_step(file_name)):
        assert step_index * STEP_SECONDS - 1e-6 <= frame.time < (step_index + 1) * STEP_SECONDS
        assert np.array_equal(frame.image, expected_images[round(frame.time, 2)])
    assert len(decoded_packets) <= max_decoded_ratio * len(expected_images)


def test_corrupt_headers_give_frames_or_item_error(source_video):
    run_ffmpeg("-i", source_video, FIXED_GOP, LIVE_PRESET, "intact.mp4")
    with av.open("intact.mp4") as container:
        packet_offsets = [packet.pos for packet in container.demux(video=0) if packet.size]
    intact_bytes = Path("intact.mp4").read_bytes()
    rng = random.Random(0)
    frame_count = 0
    for _ in range(40):
        corrupt_bytes = bytearray(intact_bytes)
        header_offsets = [*rng.sample(packet_offsets, 3), intact_bytes.index(b"avcC") + rng.randrange(4, 40)]
        for offset in header_offsets[: rng.randint(3, 4)]:
            corrupt_bytes[offset + rng.randrange(10)] = rng.randrange(256)
        Path("corrupt.mp4").write_bytes(corrupt_bytes)
        try:
            frame_count += sum(frame is not None for frame in read_frame_per_step("corrupt.mp4"))
        except ItemError:
            continue
    assert frame_count > 200
