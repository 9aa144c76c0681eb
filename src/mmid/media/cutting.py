"""Writes an interval of a video as an MP4 file: by stream copy where that is exact, otherwise by re-encoding."""

import heapq
import math
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path

import av
import ffmpeg

from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.media.ffmpeg import EVEN_SIZE_FILTER, H264_AAC_OPTIONS, run_ffmpeg
from mmid.media.recording import LOCAL_FILE_OPTIONS, Packet, Recording, open_recording

# MP4 supports these codecs, and its edit list hides the frames between the key frame and the start.
STREAM_COPY_CODECS = {"h264", "hevc", "aac", "mp3float"}
STREAM_COPY_FORMATS = {"mov", "matroska", "flv", "mpegts"}
# An audio decoder needs some input before the first audible sample, and ffmpeg's seek can overshoot.
PRE_ROLL_SECONDS = 1.0
# The maximum number of frames that H.264 and HEVC decode ahead of their presentation.
MAX_REORDERED_FRAMES = 16


def cut_video(recording: Recording, interval: Interval[float], output_path: Path, *, reencode: bool) -> float:
    """Write `interval` (in seconds) of the video and audio streams to `output_path`.

    Returns:
        The time at which the cut ends, which is before `interval.end` if the video stream ends first. If it is
        not after `interval.start`, no file is written.
    """
    stream_indices = [stream.index for stream in (recording.video_stream, recording.audio_stream) if stream is not None]
    should_copy = not reencode and _can_copy_streams(recording)

    key_frame_time = interval.start
    video_end = 0.0
    has_visible_frame = False
    for packet in _read_interval_packets(recording, stream_indices[0], interval):
        time = recording.get_presentation_time(packet)
        key_frame_time = min(key_frame_time, time)
        video_end = max(video_end, time + (packet.duration or 0) * recording.time_base)
        has_visible_frame |= time >= interval.start
    end = min(video_end, interval.end) if recording.is_exhausted else interval.end
    if end <= interval.start:
        return end

    available_interval = Interval(interval.start, end)
    if should_copy and has_visible_frame:
        _copy_streams([(recording.path, index) for index in stream_indices], available_interval, output_path)
    else:
        seek_time = max(0.0, key_frame_time - PRE_ROLL_SECONDS)
        _encode_streams(recording.path, stream_indices, seek_time, available_interval, output_path)
    return end


def mux_streams(paths: list[str], output_path: Path) -> None:
    """Copy the first video stream and the last audio stream of `paths`, which share a timeline, into an MP4 file."""
    video_sources, audio_sources, start_offsets = [], [], []
    for path in paths:
        with open_recording(path) as recording:
            if recording.video_stream:
                video_sources.append((path, recording.video_stream.index))
            if recording.audio_stream:
                audio_sources.append((path, recording.audio_stream.index))
            start_offsets.append(recording.start_offset)
    try:
        _copy_streams(video_sources[:1] + audio_sources[-1:], Interval(0.0, math.inf), output_path, min(start_offsets))
    except ValueError as error:
        raise ItemError(f"cannot be stored as MP4: {error}", code="unsupported_codec") from None


def _can_copy_streams(recording: Recording) -> bool:
    video_stream = recording.video_stream
    assert video_stream
    streams = [stream for stream in (video_stream, recording.audio_stream) if stream is not None]
    codecs = {stream.codec_context.name if stream.codec_context else "" for stream in streams}
    if recording.format_name not in STREAM_COPY_FORMATS or not codecs <= STREAM_COPY_CODECS:
        return False
    # A stream copy would lose a sample aspect ratio that only the container states.
    return (video_stream.sample_aspect_ratio or 1) == (video_stream.codec_context.sample_aspect_ratio or 1)


def _read_interval_packets(recording: Recording, stream_index: int, interval: Interval[float]) -> Iterator[Packet]:
    """Read from the preceding key frame until a packet is presented after `interval`; later ones may reference it."""
    start, end = interval
    packets = dropwhile(lambda packet: not packet.is_keyframe, recording.read_packets(stream_index, start))
    # The negated comparison keeps packets without a timestamp (NaN).
    return takewhile(lambda packet: not recording.get_presentation_time(packet) >= end, packets)


def _copy_streams(
    sources: list[tuple[str, int]], interval: Interval[float], output_path: Path, start_offset: float | None = None
) -> None:
    """Remux with PyAV, since the boundaries of the ffmpeg executable's stream copy vary between its versions.

    Args:
        sources: The path and stream index of the video, then of the audio.
        interval: In seconds.
        output_path: The MP4 file to write.
        start_offset: The container timestamp of time 0 in seconds; by default, each source's own.
    """
    options = {"avoid_negative_ts": "disabled"}
    with ExitStack() as stack:
        recordings = [stack.enter_context(open_recording(path)) for path, _ in sources]
        output = stack.enter_context(av.open(f"file:{output_path}", "w", "mp4", container_options=options))
        tracks = []
        for recording, (_, stream_index), pre_roll in zip(recordings, sources, (0, PRE_ROLL_SECONDS), strict=False):
            packets = _read_interval_packets(recording, stream_index, Interval(interval.start - pre_roll, interval.end))
            output_stream = output.add_stream_from_template(recording.container.streams[stream_index], opaque=True)
            shift_seconds = interval.start + (recording.start_offset if start_offset is None else start_offset)
            tracks.append(_shift_timestamps(packets, output_stream, shift_seconds, recording.time_base))
        for _, packet in heapq.merge(*tracks, key=lambda timed_packet: timed_packet[0]):
            output.mux(packet)


def _shift_timestamps(
    packets: Iterator[Packet], output_stream: av.stream.Stream, shift_seconds: float, time_base: float
) -> Iterator[tuple[float, Packet]]:
    """Subtract `shift_seconds` from the timestamps, and make the DTS strictly increasing, as MP4 requires.

    Yields:
        The decoding time in seconds, and the packet assigned to `output_stream`.
    """
    first_packets = list(islice(packets, MAX_REORDERED_FRAMES))
    # Matroska stores no DTS, and the demuxer cannot infer the first few after a seek.
    timestamps = [
        timestamp for packet in first_packets for timestamp in (packet.pts, packet.dts) if timestamp is not None
    ]
    dts = min(timestamps, default=0) - MAX_REORDERED_FRAMES - 1
    shift_ticks = round(shift_seconds / time_base)
    for packet in chain(first_packets, packets):
        dts = dts + 1 if packet.dts is None else max(dts + 1, packet.dts)
        packet.pts = (dts if packet.pts is None else max(dts, packet.pts)) - shift_ticks
        packet.dts = dts - shift_ticks
        packet.stream = output_stream
        yield dts * time_base - shift_seconds, packet


def _encode_streams(
    path: str, stream_indices: list[int], seek_time: float, interval: Interval[float], output_path: Path
) -> None:
    seek_options = {"ss": f"{seek_time:.6f}"} if seek_time else {}
    source = ffmpeg.input(f"file:{path}", **LOCAL_FILE_OPTIONS, **seek_options)
    command = ffmpeg.output(
        *(source[str(index)] for index in stream_indices),
        f"file:{output_path}",
        ss=f"{interval.start - seek_time:.6f}",
        t=f"{interval.duration:.6f}",
        map_metadata=-1,
        map_chapters=-1,
        vf=EVEN_SIZE_FILTER,
        **H264_AAC_OPTIONS,
    )
    run_ffmpeg(command, "cut")
