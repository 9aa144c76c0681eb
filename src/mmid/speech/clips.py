"""Packs speech intervals into clips of a fixed length."""

from mmid.manifest.interval import Interval

Clip = list[Interval[int]]  # the sample intervals that are concatenated to form the clip


def pack_into_clips(speech_intervals: list[Interval[int]], clip_samples: int) -> tuple[list[Clip], int]:
    """Concatenate `speech_intervals` and cut the result into clips.

    Args:
        speech_intervals: Sorted, in samples.
        clip_samples: The length of each clip, or 0 for a single clip of all the speech.

    Returns:
        The clips, and the number of samples left over after the last full clip.
    """
    if not clip_samples:
        return ([speech_intervals] if speech_intervals else []), 0
    clips: list[Clip] = []
    clip: Clip = []
    filled_samples = 0
    for start, end in speech_intervals:
        while start < end:
            part = Interval(start, min(end, start + clip_samples - filled_samples))
            clip.append(part)
            filled_samples += part.duration
            start = part.end
            if filled_samples == clip_samples:
                clips.append(clip)
                clip, filled_samples = [], 0
    return clips, filled_samples
