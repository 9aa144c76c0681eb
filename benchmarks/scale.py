"""Peak memory on a six-hour recording, and the growth of time and memory up to a million rows.

python benchmarks/scale.py
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from long_recordings import make_long_recording
from mmid.media import SAMPLE_RATE
from mmid.media.audio import write_wav
from shared_data import use_shared_models
from timing import time_mmid

REPEAT_COUNT, MAX_MEGABYTES = 120, 1500  # 120 repeats of the debate last six hours
ROW_COUNTS, MAX_GROWTH_RATIO = (100_000, 1_000_000), 13
VAD_INTERVAL_COUNT = 500  # few distinct intervals keep the untimed first run of vad short


def write_manifest(path: Path, row_count: int, interval_count: int) -> Path:
    """Write rows that cycle through `interval_count` consecutive half-second intervals of silence.wav."""
    lines = ["path,person,session,speech,start,end\n"]
    for index in range(row_count):
        start = index % interval_count / 2
        lines.append(f"silence.wav,p{index // 500},s{index // 20},{index},{start},{start + 0.5}\n")
    path.write_text("".join(lines))
    return path


def main(work_directory: Path) -> bool:
    os.chdir(work_directory)
    use_shared_models(work_directory / "cache")
    checks = []
    video = make_long_recording(work_directory, 480, 10, REPEAT_COUNT)
    for command in ("extract-faces", "vad", "split"):
        usage = time_mmid(command, video, "-o", command)
        print(f"{command}, six hours as one row: {usage.seconds:.0f} s, {usage.megabytes:.0f} MB", flush=True)
        checks.append(usage.megabytes < MAX_MEGABYTES)

    write_wav(Path("silence.wav"), [np.zeros(SAMPLE_RATE * VAD_INTERVAL_COUNT // 2, np.float32)])
    usages = {"derive": [], "vad rerun": []}
    for row_count in ROW_COUNTS:
        distinct_manifest = write_manifest(Path(f"distinct-{row_count}.csv"), row_count, row_count)
        repeated_manifest = write_manifest(Path(f"repeated-{row_count}.csv"), row_count, VAD_INTERVAL_COUNT)
        usages["derive"].append(time_mmid("derive", distinct_manifest, "-o", "data"))
        if row_count == ROW_COUNTS[0]:
            time_mmid("vad", repeated_manifest, "-o", "clips")
        usages["vad rerun"].append(time_mmid("vad", repeated_manifest, "-o", "clips"))
    for name, (small_usage, large_usage) in usages.items():
        cells = (
            f"{row_count:,} rows {usage.seconds:.1f} s, {usage.megabytes:.0f} MB"
            for row_count, usage in zip(ROW_COUNTS, usages[name], strict=True)
        )
        print(f"{name}: {'; '.join(cells)}")
        checks.append(large_usage.seconds <= MAX_GROWTH_RATIO * small_usage.seconds)
        checks.append(large_usage.megabytes <= MAX_GROWTH_RATIO * small_usage.megabytes)
    return all(checks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(not main(Path(directory)))
