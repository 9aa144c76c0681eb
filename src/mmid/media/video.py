"""Sparse frame access that decodes as few frames as the stream's reference structure allows."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from mmid.errors import ItemError
from mmid.media.h264 import BFrameFilter, BFramesRequiredError, has_new_parameter_sets
from mmid.media.image import ImageArray
from mmid.media.recording import Packet, Recording

# Beyond this distance a seek is cheaper than demuxing. It also bounds the packets held in memory.
READ_AHEAD_SECONDS = 15.0
# Scaling to an even width leaves pixels slightly non-square, which does not justify resampling the image.
ASPECT_RATIO_TOLERANCE = 0.01


@dataclass(frozen=True)
class Frame:
    time: float  # seconds on the recording's timeline
    image: ImageArray


class FrameReader:
    """Returns frames at increasing times. Packets are demuxed ahead, and decoded only if a returned frame needs them.

    Args:
        recording: The open file.
        start: Time in seconds of the first seek.
        max_gap_seconds: B frames are dropped only while the remaining frames are at most this far apart.

    Raises:
        ItemError: The recording has no video stream.
    """

    def __init__(self, recording: Recording, start: float, max_gap_seconds: float) -> None:
        stream = recording.video_stream
        if stream is None:
            raise ItemError("has no video stream", code="no_video_stream")
        self._recording = recording
        self._stream_index = stream.index
        self._reformatter = VideoReformatter()
        self._packet_queue: deque[tuple[float, Packet]] = deque()
        self._decoded_frames: deque[av.VideoFrame] = deque()
        self._reads_without_key_frame = 0
        self._max_gap_seconds = max_gap_seconds
        self._last_reference_time = math.nan
        self._b_frame_filter: BFrameFilter | None = None
        self._h264_extradata: bytes | None = None
        if stream.codec_context and stream.codec_context.name == "h264":
            self._h264_extradata = stream.codec_context.extradata or b""
            recording.set_decoder_reusable(True)
            with suppress(BFramesRequiredError):
                self._b_frame_filter = BFrameFilter(self._h264_extradata)
        self._seek(start)

    def read_cheapest_frame(self, earliest: float, latest: float) -> Frame | None:
        """Return a key frame in [`earliest`, `latest`) seconds if there is one, else `read_next_frame(earliest)`."""
        self._skip_to_key_frame(earliest)
        self._demux_until(min(latest, earliest + READ_AHEAD_SECONDS))
        for queue_index, (time, packet) in enumerate(self._packet_queue):
            if packet.is_keyframe and earliest <= time < latest:
                self._reset_decoder_at(queue_index)
                has_sparse_key_frames = self._reads_without_key_frame > 1
                self._reads_without_key_frame = 0
                if has_sparse_key_frames:  # the next read references this frame, so draining would decode it twice
                    return self.read_next_frame(time)
                # Draining outputs the frame at once, without decoding the packets after it.
                frames = self._recording.decode_packet(packet) + self._drain_decoder()
                if frames and not frames[0].is_corrupt:
                    return Frame(time, self._convert_to_image(frames[0]))
                break
        self._reads_without_key_frame += 1
        return self.read_next_frame(earliest)

    def read_next_frame(self, earliest: float) -> Frame | None:
        """Return the first reference frame at or after `earliest` seconds, or None at the end of the stream."""
        self._skip_to_key_frame(earliest)
        while True:
            while self._decoded_frames:
                frame = self._decoded_frames.popleft()
                time = self._recording.get_presentation_time(frame)
                if time >= earliest and not frame.is_corrupt:
                    return Frame(time, self._convert_to_image(frame))
            if self._packet_queue or self._demux_packet():
                time, packet = self._packet_queue.popleft()
                try:
                    if self._should_decode(time, packet):
                        self._decoded_frames.extend(self._recording.decode_packet(packet))
                except BFramesRequiredError:  # seek back to decode the B frames that were dropped
                    self._b_frame_filter = None
                    self._seek(earliest)
            elif frames := self._drain_decoder():
                self._decoded_frames.extend(frames)
            else:
                return None

    def _should_decode(self, time: float, packet: Packet) -> bool:
        if not self._b_frame_filter:
            return True
        if not packet.is_keyframe and time - self._last_reference_time > self._max_gap_seconds:
            raise BFramesRequiredError
        should_decode = self._b_frame_filter.should_decode(packet)
        if should_decode:
            self._last_reference_time = time
        return should_decode

    def _seek(self, time: float) -> None:
        packets = self._recording.read_packets(self._stream_index, time)
        self._packets = dropwhile(lambda packet: not packet.is_keyframe, packets)
        self._stream = self._recording.container.streams[self._stream_index]
        assert isinstance(self._stream, av.VideoStream)
        self._decoder = self._stream.codec_context
        if not self._decoder.is_open:
            self._decoder.thread_count = 1
        self._decoder.skip_frame = "NONREF"
        aspect_ratio = float(self._stream.sample_aspect_ratio or 1)
        self._sample_aspect_ratio = aspect_ratio if abs(aspect_ratio - 1) > ASPECT_RATIO_TOLERANCE else 1
        self._packet_queue.clear()
        self._decoded_frames.clear()
        self._max_requested_time = time
        self._max_packet_time = -math.inf

    def _skip_to_key_frame(self, time: float) -> None:
        """Discard the packets before the last key frame at or before `time`."""
        if time > self._max_requested_time + READ_AHEAD_SECONDS:
            self._seek(time)
        self._demux_until(time)
        key_frame_indices = [
            queue_index
            for queue_index, (packet_time, packet) in enumerate(self._packet_queue)
            if packet.is_keyframe and packet_time <= time
        ]
        if key_frame_indices:
            self._reset_decoder_at(key_frame_indices[-1])

    def _reset_decoder_at(self, queue_index: int) -> None:
        for _ in range(queue_index):
            self._packet_queue.popleft()
        self._decoded_frames.clear()
        self._decoder.flush_buffers()

    def _demux_until(self, time: float) -> None:
        while self._max_packet_time < time and self._demux_packet():
            pass
        self._max_requested_time = max(self._max_requested_time, time)

    def _demux_packet(self) -> bool:
        """Append the next packet to the queue, and return whether there was one."""
        packet = next(self._packets, None)
        if packet is None:
            return False
        time = self._recording.get_presentation_time(packet)
        if math.isnan(time) and self._max_packet_time == -math.inf:
            raise ItemError("has no timestamps; mux the stream into a container such as MP4", code="no_timestamps")
        extradata = self._h264_extradata
        if packet.is_keyframe and extradata is not None and has_new_parameter_sets(packet, extradata):
            # The decoder retains in-band parameter sets, and would apply them to an earlier part of the file.
            self._recording.set_decoder_reusable(False)
        self._packet_queue.append((time, packet))
        self._max_packet_time = max(self._max_packet_time, time)
        return True

    def _drain_decoder(self) -> list[av.VideoFrame]:
        flush_packet = av.Packet()
        assert self._stream.time_base
        flush_packet.stream, flush_packet.time_base = self._stream, self._stream.time_base
        frames = self._recording.decode_packet(flush_packet)
        self._decoder.flush_buffers()
        return frames

    def _convert_to_image(self, frame: av.VideoFrame) -> ImageArray:
        """Convert to RGB, deinterlace, and apply the sample aspect ratio and the display rotation."""
        image: ImageArray = self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        display_size = round(frame.width * self._sample_aspect_ratio), frame.height
        if frame.interlaced_frame:
            image = image[::2]  # a single field has no combing artifacts
        if image.shape[1::-1] != display_size:
            image = cv2.resize(image, display_size, interpolation=cv2.INTER_LINEAR)
        quarter_turns = round(frame.rotation / 90)
        return np.ascontiguousarray(np.rot90(image, quarter_turns)) if quarter_turns else image
