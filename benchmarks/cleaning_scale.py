"""Time and peak memory of the `clean` and `similarity` processes, on synthetic embeddings in a warm cache.

python benchmarks/cleaning_scale.py
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from embeddings import create_embedder
from mmid.embedding.cache import open_embedding_cache
from mmid.manifest.hashing import compute_fingerprint
from mmid.manifest.item import Item
from mmid.manifest.segment import Segment
from shared_data import use_shared_models
from timing import time_mmid

DIMENSION, NOISE_RATE, IMPOSTOR_COUNT = 192, 0.1, 50
MAX_MEGABYTES, MAX_TIME_RATIO = 4000, 15
DATASET_SIZES = ((100, 200), (1000, 200), (1, 20_000))  # people, and items per person
SINGLE_PERSON_COMMANDS = (
    "similarity",
    "clean --method thresholds --person-mean 0 --item-mean 0 --cluster-below 0.9 --cluster-gap 0.1",
)


def write_dataset(directory: Path, person_count: int, items_per_person: int) -> None:
    """Write small distinct files and cache an embedding for each, so that the timings exclude inference."""
    rng = np.random.default_rng(person_count)
    labels = np.arange(person_count).repeat(items_per_person)
    identity_count = person_count + IMPOSTOR_COUNT
    is_noisy = rng.random(len(labels)) < NOISE_RATE
    true_labels = np.where(is_noisy, rng.integers(identity_count, size=len(labels)), labels)
    embeddings = rng.standard_normal((identity_count, DIMENSION), np.float32)[true_labels]
    embeddings += 0.75 * rng.standard_normal(embeddings.shape, np.float32)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    lines, cache_entries = ["path,person,session,speech"], {}
    directory.mkdir()
    for index, (label, embedding) in enumerate(zip(labels, embeddings, strict=True)):
        path = directory / f"{index}.wav"
        path.write_text(str(path))
        item = Item.from_segment(Segment(str(path)), compute_fingerprint(str(path)))
        cache_entries[item.content_key] = embedding
        lines.append(f"{path.name},p{label},s{index // 20},t{index // 5}")
    with open_embedding_cache(create_embedder("voice", "cpu").cache_name) as cache:
        cache.put(cache_entries)
    (directory / "index.csv").write_text("\n".join(lines) + "\n")


def main(work_directory: Path) -> bool:
    os.chdir(work_directory)
    use_shared_models(work_directory / "cache")
    clean_usages = []
    for person_count, items_per_person in DATASET_SIZES:
        dataset = Path(f"items-{person_count}")
        write_dataset(dataset, person_count, items_per_person)
        for index, command in enumerate(["clean", *(SINGLE_PERSON_COMMANDS if person_count == 1 else ())]):
            usage = time_mmid(*command.split(), dataset, "-o", f"output-{person_count}-{index}")
            if command == "clean":
                clean_usages.append(usage)
            print(
                f"{command[:25]:25} {person_count:5} people of {items_per_person:6} items: "
                f"{usage.seconds:5.1f} s, {usage.megabytes:5.0f} MB"
            )
    small_usage, large_usage, _ = clean_usages
    time_ratio = large_usage.seconds / small_usage.seconds
    print(f"time ratio for ten times the items: {time_ratio:.1f} (target {MAX_TIME_RATIO})")
    return time_ratio <= MAX_TIME_RATIO and large_usage.megabytes <= MAX_MEGABYTES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(Path(directory)))
