"""Repeat the VidTIMIT evaluation of Sandu (2020): train on session 1, validate on session 2, test on session 3.

    python examples/vidtimit.py VidTIMIT -o check

The corpus has <person>/audio/<sentence>.wav and <person>/video/<sentence>/<frame>, where the frames are JPEG files
without a suffix. Sorted by name, a person's first six sentences are session 1, the next two session 2, and the last
two session 3. MMID_FACE_MODEL and MMID_VOICE_MODEL select the networks.
"""

import argparse
import csv
import shutil
import sys
from pathlib import Path

import mmid

# The session and split of each sentence, in sorted order.
SENTENCE_SESSIONS = [("1", "train")] * 6 + [("2", "val")] * 2 + [("3", "test")] * 2


def write_dataset(corpus_directory: Path, output_directory: Path) -> None:
    """Write an index.csv in which each sentence is paired with a copy of its middle frame."""
    rows = []
    output_directory.mkdir(parents=True, exist_ok=True)
    for audio_directory in sorted(corpus_directory.glob("*/audio")):
        person = audio_directory.parent.name
        audio_paths = sorted(audio_directory.glob("[!.]*.wav"))
        if len(audio_paths) != len(SENTENCE_SESSIONS):
            sys.exit(f"{audio_directory} has {len(audio_paths)} sentences; expected {len(SENTENCE_SESSIONS)}")
        for audio_path, (session, split) in zip(audio_paths, SENTENCE_SESSIONS, strict=True):
            sentence = audio_path.stem
            frame_directory = corpus_directory / person / "video" / sentence
            frame_paths = sorted(frame_directory.glob("[0-9]*"))
            if not frame_paths:
                sys.exit(f"{frame_directory} has no frames")
            image_path = output_directory / f"{person}-{sentence}.jpg"
            shutil.copyfile(frame_paths[len(frame_paths) // 2], image_path)
            rows += [(path.resolve(), person, session, split, sentence) for path in (image_path, audio_path)]
    if not rows:
        sys.exit(f"{corpus_directory} has no <person>/audio directories")
    with (output_directory / "index.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "person", "session", "split", "pair"), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description="Repeat the VidTIMIT evaluation of Sandu (2020).")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    arguments = parser.parse_args()
    dataset = arguments.out / "data"
    write_dataset(arguments.corpus, dataset)
    models = {name: arguments.out / name for name in ("face", "voice", "concat", "robust")}
    mmid.train_face(dataset, models["face"])
    mmid.train_voice(dataset, models["voice"])
    for method in ("concat", "robust"):
        mmid.fuse(dataset, models[method], face=models["face"], voice=models["voice"], method=method)
    print(mmid.evaluate(dataset, arguments.out / "report", model=list(models.values())).summary)


if __name__ == "__main__":
    main()
