import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from support.cli import run_mmid
from support.media import SAMPLE_RATE, make_portrait, make_silence, make_speech, run_ffmpeg, save_audio, save_video
from support.tables import get_column, read_rows, write_rows


def make_two_utterances():
    return np.concatenate([make_silence(2), make_speech(), make_silence(3), make_speech(), make_silence(1)])


def read_speech_intervals(output_directory="out"):
    """Map each recording in speech.rttm to its (start, end) pairs in seconds."""
    intervals = {}
    for line in Path(output_directory, "speech.rttm").read_text().splitlines():
        _, recording_name, _, start, duration, *_ = line.split()
        intervals.setdefault(recording_name, []).append((float(start), float(start) + float(duration)))
    return intervals


@pytest.mark.parametrize("model", ["silero", "energy"])
def test_speech_is_concatenated_into_clips_without_silence(model):
    save_audio("a.wav", make_two_utterances())
    result = run_mmid("vad a.wav -o out --vad-model", model)
    speech_seconds = sum(end - start for start, end in read_speech_intervals()["a"])
    assert speech_seconds == pytest.approx(2 * len(make_speech()) / SAMPLE_RATE, abs=1)
    assert len(result.rows) == speech_seconds // 3
    assert f"dropped: 1, {speech_seconds % 3:.1f} s" in result.stderr
    for path in get_column(result.rows, "path"):
        samples, sample_rate = soundfile.read(path)
        assert (samples.shape, sample_rate) == ((48000,), 16000)
        assert (np.abs(samples).reshape(6, -1).max(1) > 0.01).all()
    assert float(result.rows[0]["source_start"]) == pytest.approx(2, abs=0.15)
    assert float(result.rows[1]["source_end"]) - float(result.rows[1]["source_start"]) > 5.5

    (row,) = run_mmid("vad a.wav -o out --seconds 0 --vad-model", model).rows
    assert soundfile.info(row["path"]).duration == pytest.approx(speech_seconds, abs=0.01)


def test_audio_formats_give_the_same_speech_intervals():
    mono = make_two_utterances()
    silence = np.zeros_like(mono)
    save_audio("in/reference.wav", mono)
    save_audio("in/inverted-polarity.wav", np.column_stack([mono, -mono]))
    save_audio("in/right-only.flac", np.column_stack([silence, mono]))
    save_audio("in/surround.wav", np.column_stack([silence, silence, mono, silence, silence, silence]))
    for sample_rate in (8000, 44100, 48000):
        save_audio(f"in/{sample_rate}.wav", soxr.resample(mono, SAMPLE_RATE, sample_rate), sample_rate)
    wav_bytes = Path("in/reference.wav").read_bytes()
    for name, data_size in (("size-too-small", 32000), ("size-too-large", 10**9), ("size-zero", 0)):
        Path(f"in/{name}.wav").write_bytes(wav_bytes[:40] + data_size.to_bytes(4, "little") + wav_bytes[44:])
    for name in ("lame.mp3", "ogg.opus", "aac.m4a", "asf.wma"):
        run_ffmpeg("-i in/reference.wav -b:a 64k", f"in/{name}")
    run_ffmpeg("-i in/reference.wav -output_ts_offset 700 in/stream.ts")
    tagged_path = Path("in/latin-1-tag.wav")
    run_ffmpeg("-i in/reference.wav -metadata title=cafe", tagged_path)
    tagged_path.write_bytes(tagged_path.read_bytes().replace(b"cafe", b"caf\xe9", 1))

    for start in (0, 7):
        write_rows("t.csv", [{"path": f"in/{name}", "start": start} for name in sorted(os.listdir("in"))])
        rows = run_mmid("vad t.csv -o out").rows
        extents = {name: (intervals[0][0], intervals[-1][1]) for name, intervals in read_speech_intervals().items()}
        assert len(extents) == 16
        for name, extent in extents.items():
            assert extent == pytest.approx(extents["reference"], abs=0.15), name
        levels = [soundfile.read(path)[0].std() for path in get_column(rows, "path")]
        assert min(levels) > 0.7 * max(levels)


def test_delayed_audio_and_gaps_preserve_the_timeline():
    save_audio("a.wav", make_speech())
    save_video("v.mp4", (make_portrait(0), 12))
    run_ffmpeg("-i v.mp4 -itsoffset 4 -i a.wav -map 0:v -map 1 -c:v copy -c:a aac delayed.mkv")
    run_ffmpeg("-i", save_audio("b.wav", make_two_utterances()), "-af aselect=gt(t\\,1.5)+lt(t\\,0.3) -c:a aac gap.mkv")
    run_mmid("vad delayed.mkv gap.mkv -o out")
    intervals = read_speech_intervals()
    assert intervals["delayed"][0][0] == pytest.approx(4, abs=0.15)
    assert intervals["gap"][0][0] == pytest.approx(2, abs=0.2)


def test_times_refer_to_the_original_recording_after_split():
    save_audio("a b.wav", make_two_utterances())
    write_rows("t.csv", [{"path": "a b.wav", "person": "ana", "start": 7}])
    (direct_row,) = run_mmid("vad t.csv -o direct").rows
    (piped_row,) = run_mmid("vad -o out", stdin=run_mmid("split t.csv -o cut").stdout).rows
    assert {**piped_row, "path": ""} == {**direct_row, "path": ""}
    assert read_speech_intervals() == read_speech_intervals("direct")
    assert list(read_speech_intervals()) == ["a_b"]


@pytest.mark.parametrize("model", ["silero", "energy"])
def test_silence_gives_no_clips(model):
    paths = [save_audio(f"{seconds}.wav", make_silence(seconds)) for seconds in (0.02, 5)]
    result = run_mmid("vad -o out --vad-model", model, *paths)
    assert result.rows == []
    assert "rows with no speech: 2" in result.stderr


def test_missing_audio_stream_and_start_past_the_end_are_errors():
    run_ffmpeg("-i", save_video("v.mp4", (make_portrait(0), 1)), "-an -c copy video-only.mp4")
    write_rows("t.csv", [{"path": "video-only.mp4"}, {"path": save_audio("5.wav", make_silence(5)), "start": 9}])
    run_mmid("vad t.csv -o out", exit_code=3)
    stream_error, start_error = get_column(read_rows("out/errors.csv"), "error")
    assert "no audio stream" in stream_error
    assert "past the end" in start_error


def test_overlapping_segments_are_both_extracted():
    save_audio("a.wav", make_two_utterances())
    rows = [{"path": "a.wav", "person": person, "start": start, "end": 8} for person, start in (("a", 0), ("b", 1))]
    assert get_column(run_mmid("vad -o out", write_rows("t.csv", rows)).rows, "person") == ["a", "b"]


def test_timestamp_discontinuity_is_reported():
    run_ffmpeg("-i", save_audio("a.wav", make_two_utterances()), "a.ts")
    Path("repeated.ts").write_bytes(Path("a.ts").read_bytes() * 2)
    result = run_mmid("vad repeated.ts -o out", exit_code=3)
    assert len(result.rows) == len(run_mmid("vad a.ts -o single").rows)
    assert "timestamp discontinuity" in result.stderr
