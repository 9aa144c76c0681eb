"""Runs the ffmpeg executable, which does all video encoding."""

import shutil
import subprocess
from typing import Any

import imageio_ffmpeg

from mmid.errors import ItemError

H264_AAC_OPTIONS = {"c:a": "aac", "c:v": "libx264", "preset": "veryfast", "crf": 20, "pix_fmt": "yuv420p"}
# 4:2:0 chroma subsampling requires an even width and height.
EVEN_SIZE_FILTER = "scale=trunc(iw/2)*2:trunc(ih/2)*2"


def find_ffmpeg() -> str:
    """Return the ffmpeg on the PATH, or else the one bundled with imageio-ffmpeg."""
    return shutil.which("ffmpeg") or imageio_ffmpeg.get_ffmpeg_exe()


def run_ffmpeg(command: Any, operation: str, working_directory: str | None = None) -> None:
    """Run an ffmpeg-python command.

    Args:
        command: The result of `ffmpeg.output`.
        operation: A past participle for the error message, such as "cut".
        working_directory: The base of relative paths in `command`.

    Raises:
        ItemError: ffmpeg failed. The error is transient.
    """
    arguments = command.global_args("-nostdin", "-v", "error").compile(find_ffmpeg())
    process = subprocess.run(
        arguments, cwd=working_directory, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if process.returncode:
        stderr_lines = process.stderr.decode(errors="replace").strip().splitlines()
        cause = stderr_lines[0] if stderr_lines else "the process was killed"
        raise ItemError(f"could not be {operation} by ffmpeg: {cause}", code="ffmpeg_failed", is_permanent=False)
