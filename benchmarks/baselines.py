"""Conventional scripts that do the same jobs as mmid, each on all cores.

    python benchmarks/baselines.py BASELINE MANIFEST.csv OUTPUT_DIRECTORY

Each baseline imports its libraries itself, so that its time includes no other baseline's imports.
"""

import csv
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import imageio_ffmpeg

FFMPEG = shutil.which("ffmpeg") or imageio_ffmpeg.get_ffmpeg_exe()
FACE_STEP_SECONDS, SAMPLE_RATE, CLIP_SAMPLES = 2, 16_000, 48_000
DETECTOR_WIDTH = 320

Row = dict[str, str]


def run_ffmpeg(row: Row, *output_options: str) -> bytes:
    """Run ffmpeg on the row's interval, and return its stdout."""
    command = [FFMPEG, "-v", "error", "-ss", row["start"], "-to", row["end"], "-i", row["path"], *output_options]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout


def extract_faces(row: Row, output_directory: Path, *, should_seek: bool) -> None:
    """Crop YuNet's first detection in each sampled frame. Each file is named for its frame index."""
    import cv2

    cv2.setNumThreads(1)
    video = cv2.VideoCapture(row["path"])
    frame_rate = video.get(cv2.CAP_PROP_FPS)
    frame_width, frame_height = video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT)
    input_size = DETECTOR_WIDTH, round(DETECTOR_WIDTH * frame_height / frame_width)
    weights_path = Path(os.environ["MMID_MODELS"], "face_detection_yunet_2023mar.onnx")
    detector = cv2.FaceDetectorYN.create(str(weights_path), "", input_size, 0.7)
    start_frame, end_frame = round(float(row["start"]) * frame_rate), round(float(row["end"]) * frame_rate)
    step_frames = round(FACE_STEP_SECONDS * frame_rate)
    for frame_index in range(start_frame, end_frame, step_frames):
        if should_seek or frame_index == start_frame:
            video.set(cv2.CAP_PROP_POS_FRAMES, frame_index)
        else:
            for _ in range(step_frames - 1):
                video.grab()
        has_frame, frame = video.read()
        if not has_frame:
            continue
        _, detections = detector.detect(cv2.resize(frame, input_size, interpolation=cv2.INTER_AREA))
        if detections is not None:
            left, top, width, height = (detections[0, :4] * frame_width / DETECTOR_WIDTH).clip(0).astype(int)
            cv2.imwrite(str(output_directory / f"{frame_index}.jpg"), frame[top : top + height, left : left + width])


def extract_speech_clips(row: Row, output_directory: Path, *, use_sequence_model: bool) -> None:
    import numpy as np
    import silero_vad
    import soundfile
    import torch

    pcm = run_ffmpeg(row, "-vn", "-ac", "1", "-ar", str(SAMPLE_RATE), "-f", "f32le", "-")
    samples = np.frombuffer(pcm, np.float32).copy()
    if use_sequence_model:
        intervals = silero_vad.get_speech_timestamps_sequence(samples, silero_vad.load_silero_vad(sequence=True))
    else:
        intervals = silero_vad.get_speech_timestamps(torch.from_numpy(samples), silero_vad.load_silero_vad())
    speech = np.concatenate([samples[:0], *(samples[interval["start"] : interval["end"]] for interval in intervals)])
    for start in range(0, len(speech) - CLIP_SAMPLES + 1, CLIP_SAMPLES):
        clip_path = output_directory / f"{row['speech']}-{start}.wav"
        soundfile.write(clip_path, speech[start : start + CLIP_SAMPLES], SAMPLE_RATE)


def cut_by_reencoding(row: Row, output_directory: Path) -> None:
    output_path = output_directory / f"{row['speech']}.mp4"
    run_ffmpeg(row, "-c:v", "libx264", "-preset", "veryfast", "-c:a", "aac", str(output_path))


def cut_by_stream_copy(row: Row, output_directory: Path) -> None:
    """The lower bound of `split`."""
    run_ffmpeg(row, "-c", "copy", str(output_directory / f"{row['speech']}.mp4"))


def decode_audio(row: Row, _output_directory: Path) -> None:
    """The lower bound of `vad`: decode the samples and discard them."""
    from mmid.manifest.interval import Interval
    from mmid.media.audio import read_audio
    from mmid.media.recording import open_recording

    with open_recording(row["path"]) as recording:
        for _ in read_audio(recording, Interval(float(row["start"]), float(row["end"]))):
            pass


def decode_frames(row: Row, _output_directory: Path) -> None:
    """The lower bound of `extract-faces`: decode the cheapest frame of each step and discard it."""
    from mmid.media.recording import open_recording
    from mmid.media.video import FrameReader

    start, end = float(row["start"]), float(row["end"])
    with open_recording(row["path"]) as recording:
        reader = FrameReader(recording, start, FACE_STEP_SECONDS)
        for seconds in range(int(start), int(end), FACE_STEP_SECONDS):
            reader.read_cheapest_frame(seconds, seconds + FACE_STEP_SECONDS)


@cache
def load_network(modality: str):
    from mmid.models.registry import resolve_model

    return resolve_model(modality, None).load("cpu")


def embed_file(path: Path):
    """Return the L2-normalized embedding of one clip or image, from mmid's network."""
    import cv2
    import numpy as np
    import soundfile

    if path.suffix == ".wav":
        embedding = load_network("voice").embed([soundfile.read(path, dtype="float32")[0]])[0]
    else:
        embedding = load_network("face").embed([cv2.resize(cv2.imread(str(path))[:, :, ::-1], (160, 160))])[0]
    return embedding / np.linalg.norm(embedding)


@cache
def load_reference_campplus():
    from reference_campplus import ReferenceCamPlusPlus

    return ReferenceCamPlusPlus()


def save_embedding(row: Row, output_directory: Path) -> None:
    import numpy as np
    import soundfile

    embedding = load_reference_campplus().embed(soundfile.read(row["path"], dtype="float32")[0])
    np.save(output_directory / Path(row["path"]).stem, embedding / np.linalg.norm(embedding))


def save_embeddings_sequentially(rows: list[Row], output_directory: Path, _pool: ProcessPoolExecutor) -> None:
    """Embed in one process, with torch's intra-op threads on all cores."""
    import torch

    torch.set_num_threads(os.cpu_count())
    for row in rows:
        save_embedding(row, output_directory)


def train_without_cache(
    examples: list[Sequence[Path]], labels: list[str], epoch_count: int, pool: ProcessPoolExecutor
) -> None:
    """Train a softmax layer as Keras does with frozen layers: every item passes through its backbone in every epoch."""
    import numpy as np

    targets = np.unique(labels)[None] == np.array(labels)[:, None]
    weight = 0.0
    for _ in range(epoch_count):
        modality_paths = zip(*examples, strict=True)
        features = np.hstack([list(pool.map(embed_file, paths, chunksize=16)) for paths in modality_paths])
        exp_logits = np.exp(features @ (weight + np.zeros((features.shape[1], targets.shape[1]))))
        weight -= 0.02 * features.T @ (exp_logits / exp_logits.sum(1, keepdims=True) - targets)


def train_face_classifier(rows: list[Row], output_directory: Path, pool: ProcessPoolExecutor) -> None:
    """Train for 15 epochs on the dataset in the sibling directory `data`."""
    rows = [row for row in rows if row["split"] != "test"]
    examples = [[output_directory.parent / "data" / row["path"]] for row in rows]
    train_without_cache(examples, [row["person"] for row in rows], 15, pool)


def extract_sandu_items(row: Row, output_directory: Path) -> None:
    """As in Sandu (2020): re-encode the speech, then extract faces with a Haar cascade, and speech clips."""
    import cv2

    cv2.setNumThreads(1)
    person_directory = output_directory / row["person"]
    person_directory.mkdir(exist_ok=True)
    cut_by_reencoding(row, person_directory)
    video_path = str(person_directory / f"{row['speech']}.mp4")
    video = cv2.VideoCapture(video_path)
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    duration = int(float(row["end"]) - float(row["start"]))
    for seconds in range(0, duration, FACE_STEP_SECONDS):
        video.set(cv2.CAP_PROP_POS_MSEC, seconds * 1000)
        has_frame, frame = video.read()
        if not has_frame:
            continue
        for left, top, width, height in cascade.detectMultiScale(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), 1.1, 5)[:1]:
            crop = frame[top : top + height, left : left + width]
            cv2.imwrite(str(person_directory / f"{row['speech']}-{seconds}.jpg"), crop)
    speech_row = row | {"path": video_path, "start": "0", "end": str(duration)}
    extract_speech_clips(speech_row, person_directory, use_sequence_model=False)


def run_sandu_pipeline(rows: list[Row], output_directory: Path, pool: ProcessPoolExecutor) -> None:
    """Run the pipeline of Sandu (2020) with mmid's networks, so that only the procedure differs."""
    from scipy.spatial.distance import cosine

    list(pool.map(partial(extract_sandu_items, output_directory=output_directory), rows))
    pairs, labels = [], []
    for person_directory in sorted(output_directory.iterdir()):
        crop_paths = sorted(person_directory.glob("*.jpg"))
        embeddings = list(pool.map(embed_file, crop_paths, chunksize=16))
        similarity_sums = [sum(1 - cosine(first, second) for second in embeddings) for first in embeddings]
        ranked_paths = [path for _, path in sorted(zip(similarity_sums, crop_paths, strict=True))]
        # The train and val splits of 50 items per person hold 40.
        person_pairs = list(zip(ranked_paths[-40:], sorted(person_directory.glob("*.wav")), strict=False))
        pairs += person_pairs
        labels += [person_directory.name] * len(person_pairs)
    train_without_cache([[crop_path] for crop_path, _ in pairs], labels, 15, pool)
    train_without_cache([[clip_path] for _, clip_path in pairs], labels, 10, pool)
    train_without_cache(pairs, labels, 10, pool)


ROW_BASELINES = {
    "opencv-seeking": partial(extract_faces, should_seek=True),
    "opencv-grabbing": partial(extract_faces, should_seek=False),
    "silero-default": partial(extract_speech_clips, use_sequence_model=False),
    "silero-sequence": partial(extract_speech_clips, use_sequence_model=True),
    "ffmpeg-reencoding": cut_by_reencoding,
    "campplus-float32": save_embedding,
    "lower-bound-extract-faces": decode_frames,
    "lower-bound-vad": decode_audio,
    "lower-bound-split": cut_by_stream_copy,
}
MANIFEST_BASELINES = {
    "campplus-float32-loop": save_embeddings_sequentially,
    "uncached-training": train_face_classifier,
    "sandu-pipeline": run_sandu_pipeline,
}


def main(baseline: str, manifest_path: Path, output_directory: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # each core has its own process
    output_directory.mkdir()
    with manifest_path.open(newline="") as file, ProcessPoolExecutor() as pool:
        rows = list(csv.DictReader(file))
        if baseline in MANIFEST_BASELINES:
            MANIFEST_BASELINES[baseline](rows, output_directory, pool)
        else:
            list(pool.map(ROW_BASELINES[baseline], rows, [output_directory] * len(rows)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
