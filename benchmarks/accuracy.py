"""Identification accuracy with 10 items per person, and VAD precision and recall, against their targets.

    python benchmarks/accuracy.py [SEED_COUNT]

One seed tests only two items per person, so the mean over the default 5 seeds is noisy. Exits 1 if a target is missed.
"""

import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import mmid
from mmid.manifest.table import Table
from shared_data import DATA_DIRECTORY, use_shared_models

VAD_FRAMES_PER_SECOND = 100
FACES_DIRECTORY = DATA_DIRECTORY / "faces/lfw158"
VOICES_DIRECTORY = DATA_DIRECTORY / "voices/speechocean128"
MEETINGS_DIRECTORY = DATA_DIRECTORY / "vad/ami"
TARGETS = {
    "faces, 158 people": 0.992,
    "voices, 128 people": 0.994,
    "fused, 128 people": 0.999,
    "vad precision": 0.99,
    "vad recall": 0.78,
}
TRAINERS = {"face": mmid.train_face, "voice": mmid.train_voice}


def list_files(corpus_directory: Path, max_file_count: int | None) -> dict[str, list[Path]]:
    """Return each person's files in sorted order, or the first `max_file_count` of them."""
    return {
        directory.name: sorted(directory.iterdir())[:max_file_count] for directory in sorted(corpus_directory.iterdir())
    }


def build_table(paths_by_person: dict[str, list[Path]]) -> Table:
    rows = [{"path": str(path), "person": person} for person, paths in paths_by_person.items() for path in paths]
    return Table(["path", "person"], rows)


def pair_identities(seed: int, max_file_count: int | None = None) -> Table:
    """Build chimeric identities: each speaker is paired with a random LFW subject under the speaker's label."""
    faces, voices = list_files(FACES_DIRECTORY, max_file_count), list_files(VOICES_DIRECTORY, max_file_count)
    subjects = random.Random(seed).sample(list(faces), len(voices))
    pairs = zip(voices, subjects, strict=True)
    return build_table({speaker: faces[subject] + voices[speaker] for speaker, subject in pairs})


def measure_accuracy(inputs: Table, modalities: tuple[str, ...], seed: int, work_directory: Path) -> float:
    """Return the test accuracy of one modality's model, or of the fused model if there are two modalities."""
    dataset = work_directory / "data"
    mmid.derive(inputs, dataset, per_class=10, seed=seed)
    for modality in modalities:
        model = work_directory / modality
        TRAINERS[modality](dataset, model)
    if len(modalities) > 1:
        model = work_directory / "fused"
        mmid.fuse(dataset, model, face=work_directory / "face", voice=work_directory / "voice")
    return float(mmid.evaluate(dataset, model=model).table.rows[0]["accuracy"])


def read_speech_frames(rttm_path: Path) -> set[tuple[str, int]]:
    """Return the recording name and index of each 10 ms frame that the RTTM file marks as speech."""
    frames = set()
    for line in rttm_path.read_text().splitlines():
        _, recording_name, _, start, duration, *_ = line.split()
        start_frame = round(float(start) * VAD_FRAMES_PER_SECOND)
        end_frame = round((float(start) + float(duration)) * VAD_FRAMES_PER_SECOND)
        frames |= {(recording_name, index) for index in range(start_frame, end_frame)}
    return frames


def measure_scores(
    work_directory: Path, seed_count: int, *, fused_seed_count: int | None = None, max_file_count: int | None = None
) -> dict[str, list[float]]:
    """Return the scores for each key of TARGETS: one per seed for identification, and one for VAD.

    Args:
        fused_seed_count: Fewer seeds for fusion, which embeds degraded copies of its training items for each.
        max_file_count: Sample from only this many files per person, so that fewer are embedded over all seeds.
    """
    faces, voices = list_files(FACES_DIRECTORY, max_file_count), list_files(VOICES_DIRECTORY, max_file_count)
    scores = defaultdict(list)
    for seed in range(seed_count):
        scores["faces, 158 people"].append(measure_accuracy(build_table(faces), ("face",), seed, work_directory))
        scores["voices, 128 people"].append(measure_accuracy(build_table(voices), ("voice",), seed, work_directory))
    for seed in range(fused_seed_count or seed_count):
        table = pair_identities(seed, max_file_count)
        scores["fused, 128 people"].append(measure_accuracy(table, ("face", "voice"), seed, work_directory))
    mmid.vad(sorted(MEETINGS_DIRECTORY.glob("*.flac")), work_directory / "vad", seconds=0)
    predicted_frames = read_speech_frames(work_directory / "vad/speech.rttm")
    reference_frames = read_speech_frames(MEETINGS_DIRECTORY / "all.rttm")
    true_positive_count = len(predicted_frames & reference_frames)
    scores["vad precision"].append(true_positive_count / len(predicted_frames))
    scores["vad recall"].append(true_positive_count / len(reference_frames))
    return scores


def main(seed_count: int, work_directory: Path) -> bool:
    use_shared_models(work_directory / "cache")
    scores = measure_scores(work_directory, seed_count)
    missed_targets = [name for name, target in TARGETS.items() if fmean(scores[name]) < target]
    for name, target in TARGETS.items():
        score_count = len(scores[name])
        standard_error = f"standard error {stdev(scores[name]) / score_count**0.5:.2%}" if score_count > 1 else ""
        status = "MISSED" if name in missed_targets else "met"
        print(f"{name:20} {fmean(scores[name]):8.2%}  target {target:.1%} {status}  {standard_error}")
    return not missed_targets


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 5, Path(directory)))
