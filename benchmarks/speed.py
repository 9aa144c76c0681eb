"""Process times of the commands against the scripts in `baselines.py`, on recordings generated from a real debate.

    python benchmarks/speed.py [PART ...]

The parts are extraction, embedding, pipeline, archive and startup; the default is all. Exits 1 if a target is missed.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import mmid
from long_recordings import (
    DEBATE_PATH,
    DEBATE_SECONDS,
    FRAME_RATE,
    SESSION_COLUMNS,
    make_long_recording,
    make_long_session,
    make_short_session,
    read_debate_turns,
)
from mmid.manifest.inputs import read_inputs
from mmid.manifest.table import Table
from mmid.models.registry import MODELS
from shared_data import DATA_DIRECTORY, use_shared_models
from timing import time_mmid, time_python


class VideoFormat(NamedTuple):
    height: int
    key_frame_seconds: int
    speech_seconds: int
    preset: str = "veryfast"  # of x264

    def __str__(self) -> str:
        return f"{self.height}p, {self.key_frame_seconds} s, {self.speech_seconds} s, {self.preset}"


class ExtractionCase(NamedTuple):
    command: str
    video_format: VideoFormat
    baselines: list[str]  # the fastest one counts
    target_speedup: float


SessionMaker = Callable[[Path, int], list[str]]

BASELINES_SCRIPT = Path(__file__).with_name("baselines.py")
REPEAT_COUNT, SESSION_COUNT = 10, 50
OPENCV_BASELINES = ["opencv-seeking", "opencv-grabbing"]
EXTRACTION_CASES = [
    ExtractionCase("extract-faces", VideoFormat(720, 2, 75), OPENCV_BASELINES, 5),
    ExtractionCase("extract-faces", VideoFormat(720, 2, 10), OPENCV_BASELINES, 5),
    ExtractionCase("extract-faces", VideoFormat(720, 10, 450), OPENCV_BASELINES, 2.5),
    ExtractionCase("extract-faces", VideoFormat(720, 10, 450, "medium"), OPENCV_BASELINES, 2.5),
    ExtractionCase("extract-faces", VideoFormat(480, 10, 75), OPENCV_BASELINES, 2.5),
    ExtractionCase("extract-faces", VideoFormat(1080, 2, 450), OPENCV_BASELINES, 5),
    ExtractionCase("vad", VideoFormat(480, 10, 75), ["silero-default"], 3),
    ExtractionCase("vad", VideoFormat(480, 10, 75), ["silero-sequence"], 1.2),
    ExtractionCase("vad", VideoFormat(480, 10, 450), ["silero-sequence"], 1.2),
    ExtractionCase("split", VideoFormat(480, 10, 75), ["ffmpeg-reencoding"], 20),
]
# mmid and the baseline sample different frames, so each finds a few faces next to a cutaway that the other misses.
MIN_CORRECT_FACE_RATIO = 0.99
MIN_EMBEDDING_COSINE = 0.999

missed_targets: list[str] = []


def time_baseline(baseline: str, manifest_path: Path, output_directory: Path) -> float:
    return time_python(BASELINES_SCRIPT, baseline, manifest_path, output_directory).seconds


def report_speedup(
    title: str, baseline: str, baseline_seconds: float, mmid_seconds: float, target_speedup: float, *extra_cells: str
) -> None:
    """Print a Markdown table row, and record a missed target."""
    speedup_cell = f"{baseline_seconds / mmid_seconds:.1f}x"
    if baseline_seconds < target_speedup * mmid_seconds:
        missed_targets.append(title)
        speedup_cell += ", missed"
    cells = title, baseline, f"{baseline_seconds:.1f} s", f"{mmid_seconds:.1f} s", speedup_cell, f"{target_speedup:g}x"
    print(f"| {' | '.join([*cells, *extra_cells])} |", flush=True)


def write_speech_manifest(work_directory: Path, video_format: VideoFormat) -> Path:
    """Write a manifest that divides the repeated debate into speeches of equal duration."""
    height, key_frame_seconds, speech_seconds, preset = video_format
    video = make_long_recording(work_directory, height, key_frame_seconds, REPEAT_COUNT, preset)
    starts = range(0, DEBATE_SECONDS * REPEAT_COUNT, speech_seconds)
    lines = "".join(f"{video},{start},{start},{start + speech_seconds}\n" for start in starts)
    manifest_path = work_directory / f"{video.stem}-{speech_seconds}.csv"
    manifest_path.write_text(f"path,speech,start,end\n{lines}")
    return manifest_path


def count_media_files(directory: Path) -> int:
    return sum(path.suffix in (".jpg", ".wav", ".mp4") for path in directory.rglob("*"))


@cache
def train_debate_face_model(work_directory: Path) -> Path:
    model = work_directory / "debate-model"
    mmid.train_face(mmid.extract_faces(DEBATE_PATH.parent, work_directory / "debate-faces").table, model)
    return model


def count_correct_faces(work_directory: Path, seconds_by_path: dict[str, float]) -> int:
    """Count the crops that a face model assigns to the person who speaks at the crop's timestamp."""
    turns = read_debate_turns()
    crops = Table(["path"], [{"path": path} for path in seconds_by_path])
    return sum(
        row["predicted"] == person and start <= seconds_by_path[row["path"]] % DEBATE_SECONDS < end
        for row in mmid.predict(crops, model=train_debate_face_model(work_directory)).table.rows
        for person, start, end in turns
    )


def benchmark_extraction(work_directory: Path) -> None:
    print("| Work | Baseline | Its time | mmid | Speedup | Target | Lower bound | Faces or files: baseline, mmid |")
    for index, case in enumerate(EXTRACTION_CASES):
        title = f"`{case.command}`, {case.video_format}"
        manifest_path = write_speech_manifest(work_directory, case.video_format)
        case_directory = work_directory / f"extraction-{index}"
        case_directory.mkdir()
        baseline_seconds, baseline = min(
            (time_baseline(name, manifest_path, case_directory / name), name) for name in case.baselines
        )
        mmid_seconds = median(
            time_mmid(case.command, manifest_path, "-o", case_directory / f"mmid-{run}").seconds for run in range(3)
        )
        min_seconds = time_baseline(f"lower-bound-{case.command}", manifest_path, case_directory / "lower-bound")
        baseline_directory, mmid_directory = case_directory / baseline, case_directory / "mmid-0"
        if case.command == "extract-faces":
            baseline_times = {str(path): int(path.stem) / FRAME_RATE for path in baseline_directory.iterdir()}
            mmid_times = {crop.path: crop.source_start for crop in read_inputs(mmid_directory).manifest.segments}
            baseline_count = count_correct_faces(work_directory, baseline_times)
            mmid_count = count_correct_faces(work_directory, mmid_times)
            if mmid_count < MIN_CORRECT_FACE_RATIO * baseline_count:
                missed_targets.append(f"correct faces of {title}")
        else:
            baseline_count, mmid_count = count_media_files(baseline_directory), count_media_files(mmid_directory)
        extra_cells = f"{min_seconds:.1f} s", f"{baseline_count}, {mmid_count}"
        report_speedup(title, baseline, baseline_seconds, mmid_seconds, case.target_speedup, *extra_cells)


def benchmark_voice_embedding(work_directory: Path) -> None:
    import numpy as np

    from embeddings import embed_inputs
    from lower_bounds import estimate_min_seconds
    from mmid.runtime.devices import supports_cpu_bfloat16
    from reference_campplus import ReferenceCamPlusPlus

    speeches = write_speech_manifest(work_directory, VideoFormat(480, 10, 75))
    clip_paths = [Path(row["path"]) for row in mmid.vad(speeches, work_directory / "clips").table.rows]
    manifest_path = work_directory / "clips.csv"
    manifest_path.write_text(
        "path,person\n" + "".join(f"{path},{index % 9}\n" for index, path in enumerate(clip_paths))
    )
    mmid_seconds = time_mmid("similarity", manifest_path, "-o", work_directory / "similarity").seconds
    embeddings = embed_inputs(manifest_path, "voice", "cpu").embeddings
    network, clip = ReferenceCamPlusPlus(), np.zeros(48_000, np.float32)
    min_seconds = estimate_min_seconds(lambda: network.embed(clip), len(clip_paths))
    target_speedup = 2.5 if supports_cpu_bfloat16() else 2
    title = f"embedding {len(clip_paths)} clips"
    for baseline in ("campplus-float32-loop", "campplus-float32"):
        baseline_seconds = time_baseline(baseline, manifest_path, work_directory / baseline)
        baseline_embeddings = np.stack([np.load(work_directory / baseline / f"{path.stem}.npy") for path in clip_paths])
        min_cosine = (baseline_embeddings * embeddings).sum(1).min()
        if min_cosine < MIN_EMBEDDING_COSINE:
            missed_targets.append(f"cosine similarity to {baseline}")
        extra_cells = f"{min_seconds:.1f} s", f"cosine {min_cosine:.6f}"
        report_speedup(title, baseline, baseline_seconds, mmid_seconds, target_speedup, *extra_cells)


def benchmark_face_training(work_directory: Path) -> None:
    import numpy as np

    from lower_bounds import estimate_min_seconds
    from mmid.runtime.onnx_torch import TorchSession

    crops = mmid.extract_faces(DATA_DIRECTORY / "faces/lfw158", work_directory / "crops", pick="central").table
    dataset = work_directory / "data"
    item_count = sum(row["split"] != "test" for row in mmid.derive(crops, dataset).table.rows)
    baseline_seconds = time_baseline("uncached-training", dataset / "index.csv", work_directory / "uncached-training")
    mmid_seconds = time_mmid("train-face", dataset, "-o", work_directory / "face").seconds
    network, batch = TorchSession(Path(os.environ["MMID_FACE_MODEL"]), "cpu"), np.zeros((1, 3, 112, 112), np.float32)
    min_seconds = estimate_min_seconds(lambda: network.run(batch), item_count)
    report_speedup("`train-face`, cold cache", "15 epochs", baseline_seconds, mmid_seconds, 10, f"{min_seconds:.1f} s")


def benchmark_embedding(work_directory: Path) -> None:
    benchmark_voice_embedding(work_directory)
    benchmark_face_training(work_directory)


def clear_embedding_cache() -> None:
    """Delete the embeddings but keep the cached models, as after a download."""
    shutil.rmtree(Path(os.environ["MMID_CACHE"], "embeddings"), ignore_errors=True)


def time_pipeline(manifest_path: Path, root: Path) -> float:
    """Return the seconds that the main pipeline takes. If `root` does not exist, it starts with a cold cache."""
    commands = [
        f"extract-faces {manifest_path} -o {root}/faces",
        f"vad {manifest_path} -o {root}/voices",
        f"clean {root}/faces {root}/voices -o {root}/ok",
        f"derive {root}/ok --per-class 50 -o {root}/data",
        f"train-face {root}/data -o {root}/face",
        f"train-voice {root}/data -o {root}/voice",
        f"fuse {root}/data --face {root}/face --voice {root}/voice -o {root}/av",
        f"eval {root}/data --model {root}/av -o {root}/report",
    ]
    if not root.exists():
        clear_embedding_cache()
    durations = {command.split()[0]: time_mmid(*command.split()).seconds for command in commands}
    print(f"  {root.name}:", *(f"{name} {seconds:.1f}" for name, seconds in durations.items()))
    return sum(durations.values())


def write_session_manifest(work_directory: Path, make_session: SessionMaker, session_count: int) -> Path:
    lines = [line for index in range(session_count) for line in make_session(work_directory, index)]
    manifest_path = work_directory / f"sessions-{session_count}.csv"
    manifest_path.write_text("\n".join([SESSION_COLUMNS, *lines, ""]))
    return manifest_path


def benchmark_incremental_run(work_directory: Path, make_session: SessionMaker, session_kind: str) -> None:
    """Time one added session against a cold run on the first SESSION_COUNT, which slightly understates the speedup."""
    root = work_directory / f"{session_kind}-sessions"
    cold_seconds = time_pipeline(write_session_manifest(work_directory, make_session, SESSION_COUNT), root)
    incremental_seconds = time_pipeline(write_session_manifest(work_directory, make_session, SESSION_COUNT + 1), root)
    title = f"one {session_kind} session added to {SESSION_COUNT}"
    report_speedup(title, "from scratch", cold_seconds, incremental_seconds, 10)


def benchmark_pipeline(work_directory: Path) -> None:
    manifest_path = write_session_manifest(work_directory, make_short_session, SESSION_COUNT + 1)
    baseline_seconds = time_baseline("sandu-pipeline", manifest_path, work_directory / "sandu-pipeline")
    mmid_seconds = time_pipeline(manifest_path, work_directory / "scratch")
    report_speedup("videos to fused score", "Sandu (2020)", baseline_seconds, mmid_seconds, 15)
    benchmark_incremental_run(work_directory, make_short_session, "short")


def benchmark_archive(work_directory: Path) -> None:
    """Uses ten hours of video, which need 7 GB of disk space."""
    benchmark_incremental_run(work_directory, make_long_session, "long")


def benchmark_startup(work_directory: Path) -> None:
    """Time each command on six speeches of 4 s, starting with an empty embedding cache."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from support.mock_site import MockSite

    video = make_long_recording(work_directory, 480, 10, 1)
    lines = ["path,person,session,start,end\n"]
    for person, first_start in (("a", 0), ("b", 100)):
        for session in range(3):
            start = first_start + 5 * session
            lines.append(f"{video},{person},{session},{start},{start + 4}\n")
    os.chdir(work_directory)
    Path("tiny.csv").write_text("".join(lines))
    with MockSite() as site:
        site.add_debate("A", "2026-05-01", video=DEBATE_PATH.read_bytes())
        for command in [
            "models list",
            f"crawl riksdag --since 2026-05-01 --base-url {site.url} --delay 0 -o tiny-raw",
            "split tiny.csv -o tiny-speeches",
            "extract-faces tiny.csv -o tiny-faces",
            "extract-faces tiny.csv -o tiny-faces",
            "vad tiny.csv --seconds 2 -o tiny-voices",
            "similarity tiny-faces -o tiny-similarity",
            "clean tiny-faces tiny-voices -o tiny-ok",
            "derive tiny-faces tiny-voices --per-class 3 -o tiny-data",
            "train-face tiny-data -o tiny-face",
            "train-voice tiny-data -o tiny-voice",
            "fuse tiny-data --face tiny-face --voice tiny-voice -o tiny-av",
            "eval tiny-data --model tiny-av -o tiny-report",
            "predict tiny-data --model tiny-av",
            "identify tiny.csv --model tiny-av -o tiny-who",
            "export tiny-data --format kaldi -o tiny-kaldi",
            f"train-slr {DATA_DIRECTORY}/signs/digits20 --epochs 2 -o tiny-signs",
            "forget a . --dry-run",
        ]:
            print(f"| `{command.split()[0]}` | {time_mmid(*command.split()).seconds:.2f} s |", flush=True)


PARTS = {
    "extraction": benchmark_extraction,
    "embedding": benchmark_embedding,
    "pipeline": benchmark_pipeline,
    "archive": benchmark_archive,
    "startup": benchmark_startup,
}


def main(part_names: list[str], work_directory: Path) -> bool:
    os.environ["OPENCV_LOG_LEVEL"] = "ERROR"
    use_shared_models(work_directory / "cache")
    for model_name in ("yunet", "campplus", "silero"):  # the first load caches each ONNX graph
        MODELS[model_name].load("cpu")
    for part_name in part_names:
        clear_embedding_cache()
        PARTS[part_name](work_directory)
    return not missed_targets


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(sys.argv[1:] or list(PARTS), Path(directory)))
