"""Generate the `outputs` directory beside this script with release 086e81b. Do not regenerate the committed copy.

    mkdir /tmp/release && git archive 086e81b src | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release/src:tests:examples:benchmarks python tests/stored/086e81b/generate.py

All media is generated: ORL faces (Samaria and Harter 1994), espeak-ng voices and drawn shapes.
`outputs/commands.json` maps each output directory to the command that wrote it.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from support.cli import run_mmid_subprocess
from support.media import (
    SAMPLE_RATE,
    make_portrait,
    make_silence,
    make_speech,
    run_ffmpeg,
    save_audio,
    save_image,
    save_video,
)
from support.tables import write_rows

WORKING_DIRECTORY = Path("/tmp/mmid-stored")
PERSON_COUNT, SESSION_COUNT, SPEECH_SECONDS = 3, 3, 1.5
SIGN_PIXELS = 32
ENVIRONMENT = {"MMID_DETECTOR": "haar", "MMID_FACE_MODEL": "hog", "MMID_VOICE_MODEL": "mfcc", "MMID_CACHE": "cache"}
COMMANDS = {
    "speeches": "split raw",
    "faces": "extract-faces raw --every 1.5 --device cpu",
    "voices": "vad raw --seconds 0.75 --device cpu",
    "ok": "clean faces voices --device cpu",
    "data": "derive faces voices --per-class 3",
    "kaldi": "export data --format kaldi",
    "face": "train-face data --face-model tiny.onnx --device cpu",
    "voice": "train-voice data --device cpu",
    "av": "fuse data --face face --voice voice --device cpu",
    "who": "identify raw/s0.mp4 raw/s2.mp4 --model av --render --device cpu",
    "signs": (
        f"train-slr hands/index.csv --encoder test_efficientnet --weights none --size {SIGN_PIXELS} --epochs 40 "
        "--device cpu"
    ),
}
# These report permanent item failures, so their first run exits 3.
FAILING_COMMANDS = {
    "failed-faces": "extract-faces broken/recordings.csv --device cpu",
    "failed-voices": "vad broken/recordings.csv --seconds 0.75 --device cpu",
    "failed-who": "identify broken/recordings.csv --model voice --device cpu",
    "failed-similarity": "similarity broken/items.csv --device cpu",
}
PREDICTION_INPUTS = {"face": "faces", "voice": "voices", "av": "data", "signs": "hands/index.csv"}


def write_sessions():
    rows = []
    sample_count = round(SPEECH_SECONDS * SAMPLE_RATE)
    for session_index in range(SESSION_COUNT):
        session = f"s{session_index}"
        scenes, waveforms = [], []
        for person_index in range(PERSON_COUNT):
            scenes.append((make_portrait(person_index, session_index), SPEECH_SECONDS))
            waveforms.append(make_speech(person_index)[session_index * sample_count :][:sample_count])
            rows.append(
                {
                    "path": f"{session}.mp4",
                    "person": f"00{person_index + 1}",
                    "name": f"Member {person_index + 1}",
                    "session": session,
                    "speech": f"{session}-{person_index}",
                    "start": person_index * SPEECH_SECONDS,
                    "end": (person_index + 1) * SPEECH_SECONDS,
                }
            )
        save_video(f"raw/{session}.mp4", *scenes, audio=np.concatenate(waveforms), key_frame_seconds=SPEECH_SECONDS)
    write_rows("raw/index.csv", rows)


def write_sign_images():
    """Write noisy horizontal and vertical bars at the network's input size, so that no resampling is involved."""
    rng = np.random.default_rng(0)
    rows = []
    for signer, split in enumerate(["train", "train", "train", "val", "test"]):
        for sign in ("flat", "up"):
            for offset in (8, 18):
                pixels = rng.integers(0, 4, (SIGN_PIXELS, SIGN_PIXELS), np.uint8) * 10
                pixels[offset + signer : offset + signer + 6] = 220
                path = save_image(f"hands/{signer}-{sign}-{offset}.png", pixels if sign == "flat" else pixels.T)
                rows.append({"path": path.name, "sign": sign, "signer": signer, "split": split})
    write_rows("hands/index.csv", rows)


def write_face_model():
    """Write a random projection to 32 dimensions. A classifier on HOG's 900 dimensions would take 3 MB."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        tiny (float[N, 3, 112, 112] image) => (float[N, 32] embedding) {
            pooled = AveragePool<kernel_shape = [14, 14], strides = [14, 14]>(image)
            features = Flatten(pooled)
            embedding = MatMul(features, projection)
        }
    """)
    projection = np.random.default_rng(0).standard_normal((3 * 8 * 8, 32), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(projection, "projection"))
    onnx.save(model, "tiny.onnx")


def write_broken_inputs():
    save_image("broken/no-face.png", np.full((200, 200, 3), 128, np.uint8))
    save_audio("broken/silent.flac", make_silence(1))
    Path("broken/junk.mp4").write_bytes(b"not a video" * 100)
    Path("broken/junk.jpg").write_bytes(b"not an image" * 100)
    run_ffmpeg("-i raw/s0.mp4 -an -t 1 -c copy broken/no-audio.mp4")
    run_ffmpeg("-i raw/s0.mp4 -c copy -movflags faststart broken/truncated.mp4")
    truncated = Path("broken/truncated.mp4")
    truncated.write_bytes(truncated.read_bytes()[: truncated.stat().st_size // 3])
    recordings = [
        {"path": "../raw/s0.mp4", "start": 0, "end": 1.5},
        {"path": "../raw/s0.mp4", "start": 3, "end": 2},
        {"path": "../raw/s0.mp4", "start": 60, "end": 70},
        *({"path": name} for name in ("junk.mp4", "no-audio.mp4", "truncated.mp4", "silent.flac", "no-face.png")),
    ]
    write_rows("broken/recordings.csv", [row | {"person": "001"} for row in recordings])
    items = [
        {"path": "../raw/s0.mp4", "start": 0, "end": 1.5},
        {"path": "../raw/s1.mp4", "start": 0, "end": 1.5},
        *recordings[1:],
        {"path": "junk.jpg"},
    ]
    unlabeled_item = {"path": "../raw/s1.mp4", "start": 1.5, "end": 3}
    write_rows("broken/items.csv", [*(row | {"person": "001"} for row in items), unlabeled_item])


def main():
    destination = Path(__file__).resolve().with_name("outputs")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)))
    WORKING_DIRECTORY.mkdir()
    os.chdir(WORKING_DIRECTORY)
    write_sessions()
    write_sign_images()
    write_face_model()
    write_broken_inputs()
    for commands, exit_code in ((COMMANDS, 0), (FAILING_COMMANDS, 3)):
        for directory, command in commands.items():
            print(run_mmid_subprocess(command, "-o", directory, exit_code=exit_code, **ENVIRONMENT).stderr, flush=True)
    for model, inputs in PREDICTION_INPUTS.items():
        predictions = run_mmid_subprocess("predict --device cpu --model", model, inputs, **ENVIRONMENT).stdout
        Path(f"{model}-predictions.csv").write_text(predictions, encoding="utf-8")
    Path("commands.json").write_text(json.dumps(COMMANDS | FAILING_COMMANDS, indent=1) + "\n")
    Path("raw/s2.mp4").unlink()
    erasure_plan = run_mmid_subprocess("forget 002 . --dry-run", **ENVIRONMENT).stdout
    Path("forget-002.csv").write_text(erasure_plan, encoding="utf-8")
    # The model cache holds converted networks, which are not a stored result.
    for path in Path("cache").iterdir():
        if path.name != "embeddings":
            shutil.rmtree(path)
    shutil.copytree(WORKING_DIRECTORY, destination, ignore=shutil.ignore_patterns("lock"))
    shutil.rmtree(WORKING_DIRECTORY)


if __name__ == "__main__":
    main()
