"""Fusion accuracy when a modality is degraded, on 128 chimeric identities, pooled over 5 seeds.

    python benchmarks/fusion.py [FIRST_SEED]

Test faces are downsampled and blurred, and test voices are mixed with babble noise, until each modality alone
scores about 70 %. Exits 1 if a target is missed.
"""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import mmid
from accuracy import FACES_DIRECTORY, VOICES_DIRECTORY, pair_identities
from audio_loading import load_audio
from mmid.manifest.table import Table
from mmid.media.audio import write_wav
from mmid.media.image import read_image, write_face_crop
from shared_data import use_shared_models

DOWNSAMPLED_PIXELS = 47  # the side to which a 160-pixel crop is reduced
BLUR_SIGMA_PIXELS = 2.0  # applied after upsampling again
BABBLE_SNR_DECIBELS, BABBLE_SPEAKER_COUNT = 0.0, 6
SEED_COUNT = 5
DEGRADED_MODALITIES = {"neither": (), "face": ("face",), "voice": ("voice",), "both": ("face", "voice")}
MODEL_NAMES = ("face", "voice", "default", "concat")


def blur_face(path: str, output_stem: Path) -> str:
    """Write a low-resolution copy of a face crop, and return its path."""
    crop, _ = read_image(path)
    downsampled = cv2.resize(crop, (DOWNSAMPLED_PIXELS, DOWNSAMPLED_PIXELS), interpolation=cv2.INTER_AREA)
    output_path = output_stem.with_suffix(".jpg")
    write_face_crop(output_path, cv2.GaussianBlur(cv2.resize(downsampled, crop.shape[:2]), (0, 0), BLUR_SIGMA_PIXELS))
    return str(output_path)


def add_babble_noise(path: str, output_stem: Path) -> str:
    """Write a clip mixed with randomly chosen utterances, and return its path."""
    signal = load_audio(path)
    noise_paths = random.Random(Path(path).name).sample(sorted(VOICES_DIRECTORY.glob("*/*")), BABBLE_SPEAKER_COUNT)
    babble = sum(np.resize(noise / noise.std(), len(signal)) for noise in map(load_audio, noise_paths))
    mixture = signal + babble * signal.std() / babble.std() / 10 ** (BABBLE_SNR_DECIBELS / 20)
    output_path = output_stem.with_suffix(".wav")
    write_wav(output_path, [mixture / max(1, abs(mixture).max())])
    return str(output_path)


def train_models(manifest: Table, seed: int, work_directory: Path) -> Table:
    """Train the models face, voice and default (fused) in `work_directory`, and return their dataset."""
    dataset = mmid.derive(manifest, work_directory / "data", seed=seed).table
    mmid.train_face(dataset, work_directory / "face")
    mmid.train_voice(dataset, work_directory / "voice")
    mmid.fuse(dataset, work_directory / "default", face=work_directory / "face", voice=work_directory / "voice")
    return dataset


def count_errors(seed: int, crop_paths: dict[str, str], work_directory: Path) -> tuple[int, Counter]:
    """Return the number of test pairs, and the errors by (condition, model name).

    `crop_paths` maps each LFW image in which a face was detected to its crop.
    """
    manifest = pair_identities(seed)
    rows = [row | {"path": crop_paths.get(row["path"], row["path"])} for row in manifest.rows]
    rows = [row for row in rows if not row["path"].startswith(str(FACES_DIRECTORY))]  # images without a crop
    dataset = train_models(Table(manifest.columns, rows), seed, work_directory)
    models = {name: work_directory / name for name in MODEL_NAMES}
    mmid.fuse(dataset, models["concat"], face=models["face"], voice=models["voice"], method="concat")

    degradations = {"face": blur_face, "voice": add_babble_noise}
    test_rows = [row for row in dataset.rows if row["split"] == "test"]
    degraded_rows = [
        row | {"path": degradations[row["modality"]](row["path"], work_directory / str(index))}
        for index, row in enumerate(test_rows)
    ]
    error_counts = Counter()
    for condition, modalities in DEGRADED_MODALITIES.items():
        rows = [
            degraded_row if row["modality"] in modalities else row
            for row, degraded_row in zip(test_rows, degraded_rows, strict=True)
        ]
        for metrics in mmid.evaluate(Table(dataset.columns, rows), model=list(models.values())).table.rows:
            error_counts[condition, metrics["model"]] += round(int(metrics["n"]) * (1 - float(metrics["accuracy"])))
    return len(test_rows) // 2, error_counts


def main(first_seed: int, work_directory: Path) -> bool:
    use_shared_models(work_directory / "cache")
    crop_rows = mmid.extract_faces(FACES_DIRECTORY, work_directory / "crops", pick="central").table.rows
    crop_paths = {row["source"]: row["path"] for row in crop_rows}
    pair_count, errors = 0, Counter()
    for seed in range(first_seed, first_seed + SEED_COUNT):
        seed_pair_count, seed_errors = count_errors(seed, crop_paths, work_directory)
        pair_count += seed_pair_count
        errors += seed_errors
    print(f"Accuracy on {pair_count} pairs\n| Degraded | {' | '.join(MODEL_NAMES)} |")
    for condition in DEGRADED_MODALITIES:
        cells = (f"{1 - errors[condition, name] / pair_count:.2%}" for name in MODEL_NAMES)
        print(f"| {condition} | {' | '.join(cells)} |")
    checks = [
        (errors["face", "default"] - errors["face", "voice"]) / pair_count <= 0.005,
        (errors["voice", "default"] - errors["voice", "face"]) / pair_count <= 0.005,
        errors["both", "default"] <= min(errors["both", "face"], errors["both", "voice"]) / 2,
        errors["both", "default"] < errors["both", "concat"],
    ]
    print("all targets met" if all(checks) else "a target was MISSED")
    return all(checks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 0, Path(directory)))
