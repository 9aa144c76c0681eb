"""Accuracy of `identify` on generated sessions with cutaways and impostors, and its speed on a real debate at 720p.

    python benchmarks/speaker_identification.py [FIRST_SEED]

Exits 1 if a target is missed.
"""

import random
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

import mmid
from accuracy import pair_identities
from audio_loading import load_audio
from fusion import SEED_COUNT, train_models
from long_recordings import DEBATE_SECONDS, make_long_recording
from mmid.choices import UNKNOWN_PERSON
from mmid.manifest.file_types import is_image
from mmid.manifest.hashing import compute_fingerprint
from mmid.manifest.table import Table
from mmid.media import SAMPLE_RATE
from mmid.media.image import read_image
from shared_data import use_shared_models
from timing import time_mmid

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from mock_parliament import FRAME_RATE, write_video

IMPOSTOR_FRACTION, CUTAWAY_PROBABILITY, UTTERANCES_PER_PERSON = 0.2, 0.3, 3
MIN_IDENTIFICATION_RATE, MAX_FALSE_ACCEPT_RATE, MIN_SPEED_FACTOR = 0.97, 0.02, 30
REPEAT_COUNT = 4
LABELS_PER_SECOND = 100

Turn = tuple[str, float, float]  # person, and start and end in seconds


def render_frame(image_path: str) -> np.ndarray:
    frame = np.full((270, 480, 3), 90, np.uint8)
    frame[10:260, 115:365] = cv2.resize(read_image(image_path)[0], (250, 250))
    return frame


def make_session(paths_by_person: dict[str, list[str]], rng: random.Random, video_path: Path) -> list[Turn]:
    """Write a video in which each person speaks once, and return its utterances. Some show a random person's face."""
    people = sorted(paths_by_person)
    image_paths = {person: list(filter(is_image, paths)) for person, paths in paths_by_person.items()}
    scenes, waveforms, turns = [], [], []
    start = 0.0
    for person in rng.sample(people, len(people)):
        audio_paths = [path for path in paths_by_person[person] if not is_image(path)]
        for audio_path in rng.sample(audio_paths, UTTERANCES_PER_PERSON):
            visible_person = rng.choice(people) if rng.random() < CUTAWAY_PROBABILITY else person
            waveform = load_audio(audio_path)
            waveform = np.pad(waveform, (0, -len(waveform) % (SAMPLE_RATE // FRAME_RATE)))
            waveforms.append(waveform)
            scenes.append((rng.choice(image_paths[visible_person]), len(waveform) * FRAME_RATE // SAMPLE_RATE))
            end = start + len(waveform) / SAMPLE_RATE
            turns.append((person, start, end))
            start = end
    frames = (frame for image_path, frame_count in scenes for frame in [render_frame(image_path)] * frame_count)
    write_video(video_path, frames, np.concatenate(waveforms))
    return turns


def convert_to_frame_labels(turns: list[Turn], frame_count: int) -> np.ndarray:
    """Return the person in each 10 ms frame, or an empty string; shape (frame_count,)."""
    labels = np.full(frame_count, "", object)
    for person, start, end in turns:
        labels[round(start * LABELS_PER_SECOND) : round(end * LABELS_PER_SECOND)] = person
    return labels


def detect_speech_frames(video_path: Path, frame_count: int, work_directory: Path) -> np.ndarray:
    """Return the mask of the 10 ms frames in which a separate run of `vad` detects speech."""
    mmid.vad(video_path, work_directory / "vad", seconds=0)
    turns = []
    for line in (work_directory / "vad/speech.rttm").read_text().splitlines():
        start, duration = map(float, line.split()[3:5])
        turns.append(("speech", start, start + duration))
    return convert_to_frame_labels(turns, frame_count) == "speech"


def count_frames(seed: int, work_directory: Path) -> Counter:
    """Return the numbers of speech frames that are enrolled, correct, impostor and false_accept."""
    manifest, rng = pair_identities(seed), random.Random(seed)
    people = sorted({row["person"] for row in manifest.rows})
    impostors = rng.sample(people, round(IMPOSTOR_FRACTION * len(people)))
    enrolled_rows = [row for row in manifest.rows if row["person"] not in impostors]
    dataset = train_models(Table(manifest.columns, enrolled_rows), seed, work_directory)
    training_fingerprints = {compute_fingerprint(row["path"]) for row in dataset.rows if row["split"] != "test"}
    held_out_paths = defaultdict(list)
    for row in manifest.rows:
        if compute_fingerprint(row["path"]) not in training_fingerprints:
            held_out_paths[row["person"]].append(row["path"])

    video_path = work_directory / "session.mp4"
    reference_turns = make_session(held_out_paths, rng, video_path)
    frame_count = round(reference_turns[-1][2] * LABELS_PER_SECOND)
    is_speech = detect_speech_frames(video_path, frame_count, work_directory)
    rows = mmid.identify(video_path, work_directory / "who", model=work_directory / "default").table.rows
    predicted_turns = [(row["person"], float(row["start"]), float(row["end"])) for row in rows]
    y_pred = convert_to_frame_labels(predicted_turns, frame_count)[is_speech]
    y_true = convert_to_frame_labels(reference_turns, frame_count)[is_speech]
    is_impostor = np.isin(y_true, impostors)
    return Counter(
        enrolled=(~is_impostor).sum(),
        correct=(y_pred == y_true).sum(),
        impostor=is_impostor.sum(),
        false_accept=(is_impostor & ~np.isin(y_pred, ["", UNKNOWN_PERSON])).sum(),
    )


def main(first_seed: int, work_directory: Path) -> bool:
    use_shared_models(work_directory / "cache")
    seeds = range(first_seed, first_seed + SEED_COUNT)
    frame_counts = sum((count_frames(seed, work_directory) for seed in seeds), Counter())
    identification_rate = frame_counts["correct"] / frame_counts["enrolled"]
    false_accept_rate = frame_counts["false_accept"] / frame_counts["impostor"]
    enrolled_seconds, impostor_seconds = (frame_counts[key] / LABELS_PER_SECOND for key in ("enrolled", "impostor"))
    print(f"enrolled speech identified correctly: {identification_rate:.2%} of {enrolled_seconds:.0f} s")
    print(f"impostor speech falsely accepted: {false_accept_rate:.2%} of {impostor_seconds:.0f} s", flush=True)
    video = make_long_recording(work_directory, 720, 2, REPEAT_COUNT)
    usage = time_mmid("identify", video, "--model", work_directory / "default", "-o", work_directory / "timed")
    speed_factor = DEBATE_SECONDS * REPEAT_COUNT / usage.seconds
    print(f"720p: {speed_factor:.0f} times real time, {usage.megabytes:.0f} MB")
    return (
        identification_rate >= MIN_IDENTIFICATION_RATE
        and false_accept_rate <= MAX_FALSE_ACCEPT_RATE
        and speed_factor >= MIN_SPEED_FACTOR
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 0, Path(directory)))
