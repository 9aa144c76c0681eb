"""An open audio or video file. All its streams share one timeline: seconds as a player displays them."""

import errno
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.media.container_cache import ContainerCache

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:
    Packet = av.Packet  # generic only in its type stubs

# Restricts FFmpeg to local files, even when the input is a playlist that lists URLs.
LOCAL_FILE_OPTIONS = {"protocol_whitelist": "file"}
# Formats whose duration is an estimate, or a header field that recorders leave wrong.
_UNRELIABLE_DURATION_FORMATS = {"aac", "ac3", "mp3", "mpeg", "mpegts", "wav"}
_DURATION_TOLERANCE_SECONDS = 1.0
# Demuxers for images, text and playlists.
_NON_RECORDING_FORMATS = {"concat", "dash", "gif", "hls", "image2", "tty"}
_MAX_PROBE_PACKETS = 1000
# A larger step between consecutive packets is a discontinuity: later timestamps no longer locate anything.
_MAX_BACKWARD_STEP_SECONDS = 5
_MAX_FORWARD_STEP_SECONDS = 3600

# The format is known only after opening, so every demuxer receives the option that WAV needs.
warnings.filterwarnings("ignore", "The demuxer did not use", module=__name__)


@contextmanager
def open_recording(path: str, container_cache: ContainerCache | None = None) -> Iterator["Recording"]:
    """Open an audio or video file.

    Args:
        path: A local file.
        container_cache: Supplies an open container for `path`, and receives it afterwards if it is reusable.

    Raises:
        ItemError: FFmpeg cannot read the file, on opening or inside the `with` block.
    """
    try:
        recording = Recording(path, container_cache.pop(path) if container_cache else None)
        try:
            yield recording
        except BaseException:
            recording.container.close()
            raise
        if container_cache and recording.is_container_reusable:
            container_cache.put(path, recording.container)
        else:
            recording.container.close()
    except av.FFmpegError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise  # caused by writing an output file, not by this input
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError) or error.errno == errno.EIO:
            raise ItemError(f"cannot be read: {error.strerror}", code="unreadable", is_permanent=False) from None
        raise ItemError(f"is not readable audio or video: {error.strerror}", code="invalid_media") from None


def probe_duration(path: str) -> float:
    """Return a file's duration in seconds, after checking that its start decodes and its end is present.

    Raises:
        ItemError: The file is not a self-contained recording, or is truncated or corrupt.
    """
    with open_recording(path) as recording:
        stream = recording.video_stream or recording.audio_stream
        format_name = recording.format_name
        if stream is None or format_name in _NON_RECORDING_FORMATS or format_name.endswith("_pipe"):
            raise ItemError("is not audio or video", code="invalid_media")
        stream_index = stream.index
        first_packets = islice(recording.read_packets(stream_index, 0), _MAX_PROBE_PACKETS)
        if not any(recording.decode_packet(packet) for packet in first_packets):
            raise ItemError("is not readable audio or video: no frame can be decoded", code="invalid_media")
        tail_start = recording.duration - 2 * _DURATION_TOLERANCE_SECONDS
        for _ in recording.read_packets(stream_index, tail_start if math.isfinite(tail_start) else 0):
            pass
        if read_error := recording.get_read_error(Interval(0.0, math.inf)):
            raise ItemError(read_error, code="incomplete_media")
        return recording.duration


class Recording:
    """Demuxes one stream at a time, and records where reading failed.

    Attributes:
        start_offset: The container's first timestamp in seconds, which is time 0 on the timeline.
        format_name: The first of the demuxer's names; "mov" includes MP4.
        duration: Seconds according to the header, or infinity if it states none.
        time_base: Seconds per timestamp unit of the selected stream; a float, since `Fraction` is slow.
    """

    def __init__(self, path: str, cached_container: InputContainer | None = None) -> None:
        self.path = path
        self.container = cached_container or self._open_container()
        self.start_offset = (self.container.start_time or 0) / av.time_base
        self.format_name = self.container.format.name.split(",")[0]
        self.duration = self._read_header_duration()
        self.time_base = math.nan
        self._is_decoder_reusable = False
        self._is_at_start = not cached_container
        self._corruption_time: float | None = None
        self._stream_end_time: float | None = None
        self._discontinuity_time: float | None = None

    @property
    def video_stream(self) -> av.VideoStream | None:
        """The widest video stream that is not cover art."""
        streams = [
            stream for stream in self.container.streams.video if not stream.disposition & Disposition.attached_pic
        ]
        return max(streams, key=lambda stream: stream.codec_context.width if stream.codec_context else 0, default=None)

    @property
    def audio_stream(self) -> av.AudioStream | None:
        """The audio stream that is flagged as the default, or else the first."""
        streams = self.container.streams.audio
        return max(streams, key=lambda stream: bool(stream.disposition & Disposition.default), default=None)

    @property
    def has_frame_index(self) -> bool:
        """Whether the container indexes every frame, so that a seek is fast and independent of earlier reads."""
        return self.format_name == "mov"

    @property
    def is_exhausted(self) -> bool:
        """Whether the last read reached the end of its stream or a timestamp discontinuity."""
        return self._stream_end_time is not None or self._discontinuity_time is not None

    @property
    def is_container_reusable(self) -> bool:
        """Whether a later read gives the same frames from this container as from a newly opened one."""
        return self._is_decoder_reusable and self.has_frame_index and not self.is_exhausted

    def set_decoder_reusable(self, is_reusable: bool) -> None:
        """Declare whether the decoder is free of state that would affect another reader. It starts as False."""
        self._is_decoder_reusable = is_reusable

    def clamp_interval(self, interval: Interval[float]) -> Interval[float]:
        """Limit the end of `interval` to the duration, if this format's header is reliable.

        Raises:
            ItemError: `interval` starts at or after the end of the file.
        """
        if self.format_name in _UNRELIABLE_DURATION_FORMATS:
            return interval
        if interval.start >= self.duration:
            raise ItemError(
                f"start ({interval.start:g} s) is past the end of the file ({self.duration:.1f} s)",
                code="start_out_of_range",
            )
        return Interval(interval.start, min(interval.end, self.duration))

    def get_presentation_time(self, packet_or_frame: Packet | av.AudioFrame | av.VideoFrame) -> float:
        """Return the time in seconds of a packet or frame of the selected stream, or NaN if it has no timestamp."""
        timestamp = packet_or_frame.pts if packet_or_frame.pts is not None else packet_or_frame.dts
        return math.nan if timestamp is None else round(timestamp * self.time_base - self.start_offset, 6)

    def read_packets(self, stream_index: int, start: float) -> Iterator[Packet]:
        """Select a stream and demux it from a key frame at or before `start` seconds, or else from its beginning."""
        # MPEG streams have no index, so a seek can land between key frames. Back off until one precedes `start`.
        backoff_seconds = 0.0
        while start - backoff_seconds > 0:
            stream = self._select_stream(stream_index)
            try:
                self.container.seek(int((start - backoff_seconds + self.start_offset) / self.time_base), stream=stream)
            except av.FFmpegError:
                break
            packets = self._demux_stream(stream)
            key_frame = next((packet for packet in packets if packet.is_keyframe), None)
            if key_frame is not None and self.get_presentation_time(key_frame) <= start:
                return chain([key_frame], packets)
            backoff_seconds = max(2.0, backoff_seconds * 4)
        if not self._is_at_start:
            self.container.close()
            self.container = self._open_container()
        return self._demux_stream(self._select_stream(stream_index))

    def decode_packet(self, packet: Packet) -> list[Any]:
        """Return the decoded frames. A corrupt packet gives none, and is reported by `get_read_error`."""
        try:
            return list(packet.decode())
        except av.FFmpegError:
            self._record_corruption(self.get_presentation_time(packet))
            return []

    def get_read_error(self, interval: Interval[float], *, is_continuation: bool = False) -> str:
        """After reading `interval`, return why part of it could not be read, or an empty string.

        Args:
            interval: In seconds.
            is_continuation: Whether `interval` is a later part of a longer one. A stream may end before the other
                streams do, so such a part may start after the end of its stream without an error.
        """
        start, end = interval
        if self._discontinuity_time is not None and self._discontinuity_time < end:
            return f"has a timestamp discontinuity after {self._discontinuity_time:.1f} s; remux with `ffmpeg -c copy`"
        stream_end = self._stream_end_time
        if stream_end is not None and stream_end < end:
            if self.format_name not in _UNRELIABLE_DURATION_FORMATS and self._is_truncated(stream_end):
                return f"is truncated: the header states {self.duration:.1f} s but the data ends at {stream_end:.1f} s"
            if start > 0 and not is_continuation and stream_end <= start:
                return f"start ({start:g} s) is past the end of the stream ({stream_end:.1f} s)"
        if self._corruption_time is not None and start < self._corruption_time < end:
            return f"is corrupt near {self._corruption_time:.1f} s"
        return ""

    def _open_container(self) -> InputContainer:
        options = {**LOCAL_FILE_OPTIONS, "fflags": "+genpts", "ignore_length": "1"}
        if self.path.endswith(".wav"):  # the header is sufficient, and probing a short clip costs more than reading it
            options["probesize"] = "4096"
        return av.open(f"file:{self.path}", container_options=options)

    def _read_header_duration(self) -> float:
        """Return the duration of the video and audio streams; a timecode or subtitle track may be longer."""
        end_times = []
        for stream in filter(None, (self.video_stream, self.audio_stream)):
            # FFmpeg estimates the duration of a truncated AVI file, but keeps the header's frame count.
            tick_count = stream.frames if self.format_name == "avi" and stream.type == "video" else stream.duration
            if tick_count and stream.time_base:
                end_times.append(float(((stream.start_time or 0) + tick_count) * stream.time_base) - self.start_offset)
        if end_times and self.format_name in ("avi", "mov"):
            return max(end_times)
        return self.container.duration / av.time_base if self.container.duration else math.inf

    def _select_stream(self, stream_index: int) -> Stream:
        self._is_at_start = False
        for stream in self.container.streams:
            stream.discard = Discard.default if stream.index == stream_index else Discard.all
        selected_stream = self.container.streams[stream_index]
        if not selected_stream.codec_context:
            raise ItemError(f"has {selected_stream.type} in a codec that cannot be decoded", code="unsupported_codec")
        self.time_base = float(selected_stream.time_base or math.nan)
        return selected_stream

    def _demux_stream(self, stream: Stream) -> Iterator[Packet]:
        self._stream_end_time = None
        previous_time = previous_decode_time = math.nan  # every comparison with NaN is false
        try:
            for packet in self.container.demux(stream):
                if not packet.size:
                    continue
                time = self.get_presentation_time(packet)
                decode_time = math.nan if packet.dts is None else packet.dts * self.time_base
                step = time - previous_time
                # At a low frame rate, reordering alone causes large backward steps, but the DTS still increases.
                is_backward_jump = step < -_MAX_BACKWARD_STEP_SECONDS and not decode_time > previous_decode_time
                if is_backward_jump or step > _MAX_FORWARD_STEP_SECONDS:
                    self._discontinuity_time = previous_time
                    return
                if not math.isnan(time):
                    previous_time = time
                previous_decode_time = decode_time
                yield packet
        except (av.InvalidDataError, IndexError):  # PyAV raises IndexError when corrupt data resembles a new stream
            self._record_corruption(previous_time)
        self._stream_end_time = previous_time if previous_time > 0 else 0.0

    def _record_corruption(self, time: float) -> None:
        if not math.isnan(time):
            self._corruption_time = time

    def _is_truncated(self, stream_end: float) -> bool:
        """Check whether all streams end early; one stream that ends before the others is normal."""
        expected_end = self.duration - _DURATION_TOLERANCE_SECONDS
        if stream_end >= expected_end or expected_end == math.inf:
            return False
        with self._open_container() as container:
            try:
                container.seek(int((stream_end + self.start_offset) * av.time_base))
                for packet in container.demux(*container.streams.video, *container.streams.audio):
                    if packet.pts and (packet.pts + (packet.duration or 0)) * packet.time_base >= expected_end:
                        return False
            except (av.FFmpegError, IndexError):
                pass
        return True
