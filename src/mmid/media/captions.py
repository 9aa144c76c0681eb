"""Burns WebVTT captions into a video."""

import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

import ffmpeg

from mmid.errors import ItemError
from mmid.media.ffmpeg import EVEN_SIZE_FILTER, H264_AAC_OPTIONS, run_ffmpeg
from mmid.media.recording import LOCAL_FILE_OPTIONS, open_recording

_SUBTITLE_FILTER = "subtitles=captions.vtt:fontsdir=fonts:force_style='FontName=DejaVu Sans,BorderStyle=3'"


def burn_captions(path: str, captions_path: Path, output_path: Path) -> None:
    """Re-encode a video with the captions rendered into its frames. `path` and `output_path` must be absolute."""
    with open_recording(path) as recording:
        if recording.video_stream is None:
            raise ItemError("has no video stream to render captions on", code="no_video_stream")
        streams = (recording.video_stream, recording.audio_stream)
        stream_indices = [stream.index for stream in streams if stream is not None]
    # ffmpeg runs beside copies with fixed names, so that the filter needs no escaping and the host needs no fonts.
    with tempfile.TemporaryDirectory(dir=output_path.parent) as working_directory:
        shutil.copyfile(captions_path, Path(working_directory, "captions.vtt"))
        font_directory = Path(working_directory, "fonts")
        font_directory.mkdir()
        shutil.copyfile(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), font_directory / "font.ttf")
        source = ffmpeg.input(f"file:{path}", **LOCAL_FILE_OPTIONS)
        command = ffmpeg.output(
            *(source[str(index)] for index in stream_indices),
            f"file:{output_path}",
            vf=f"{EVEN_SIZE_FILTER},{_SUBTITLE_FILTER}",
            **H264_AAC_OPTIONS,
        )
        run_ffmpeg(command, "captioned", working_directory)
