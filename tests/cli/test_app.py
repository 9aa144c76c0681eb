import inspect
import os
import subprocess
from pathlib import Path

import pytest
import typer

import mmid
from mmid.cli.app import create_app
from mmid.commands import COMMANDS
from support.cli import MMID_COMMAND, PROJECT_ROOT, list_imported_packages, run_mmid, run_mmid_subprocess
from support.media import make_portrait, make_speech, run_ffmpeg, save_video

NUMERIC_PACKAGES = set("numpy scipy torch cv2 av onnxruntime sklearn matplotlib librosa PIL joblib".split())


@pytest.mark.parametrize("arguments", ["--help", "clean --help", "--version", "models list"])
def test_help_imports_no_numeric_library(arguments):
    packages = list_imported_packages(arguments)
    assert "typer" in packages
    assert not packages & NUMERIC_PACKAGES


def test_train_face_imports_no_audio_or_video_library(pipeline_outputs):
    packages = list_imported_packages("train-face -o model --face-model hog", pipeline_outputs / "data/face")
    assert not packages & {"av", "soundfile", "librosa", "ffmpeg", "torch"}


@pytest.mark.parametrize("name", [name for name in COMMANDS if not name.startswith("models")])
def test_function_and_command_have_same_options_and_defaults(name):
    function = getattr(mmid, {"eval": "evaluate"}.get(name, name.replace("-", "_")))
    parameters = inspect.signature(function).parameters
    command = typer.main.get_command(create_app(name)).commands[name]
    options = {option.name: option for option in command.params if option.name != "quiet"}
    assert options.keys() == parameters.keys()
    for keyword, parameter in parameters.items():
        assert parameter.default is inspect.Parameter.empty or parameter.default == options[keyword].default


def test_package_exports_every_command():
    assert {function_name for _, function_name in COMMANDS.values()} == {
        name for name in mmid.__all__ if inspect.isfunction(getattr(mmid, name))
    }


def test_python_functions_chain_results_and_raise(pipeline_outputs):
    result = mmid.clean(pipeline_outputs / "faces", "ok")
    assert len(mmid.derive(result.table, "data", per_class=5).table.rows) == 20
    with pytest.raises(mmid.UsageError, match="--split-by"):
        mmid.derive("ok", "data", split_by="day")
    with pytest.raises(mmid.MmidError, match="nowhere"):
        mmid.derive("nowhere", "data")


@pytest.mark.parametrize(
    "arguments",
    ["extract-faces --every 0", "extract-faces --every nan", "vad --seconds -1", "vad --jobs 0", "split -j 0"],
)
def test_out_of_range_number_is_usage_error(arguments):
    video = save_video("a.mp4", (make_portrait(0), 1))
    assert "must be" in run_mmid(arguments, video, "-o out", exit_code=2).stderr


def test_ffmpeg_does_not_consume_stdin_of_shell_loop():
    save_video("a.mp4", (make_portrait(0), 1))
    script = 'while read -r name; do "$@" split a.mp4 --reencode -q -o "$name" >/dev/null; done'
    subprocess.run(["bash", "-c", script, "-", *MMID_COMMAND], input=b"one\ntwo\n", check=True)
    assert sorted(os.listdir()) == ["a.mp4", "one", "two"]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_are_current(shell):
    script = run_mmid_subprocess(_MMID_COMPLETE=f"source_{shell}").stdout
    assert (PROJECT_ROOT / f"completions/mmid.{shell}").read_text().split() == script.split(), "run `make generated`"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["extract-faces --every 10", "vad", "split --audio-only", "similarity"])
def test_memory_is_independent_of_recording_length(command):
    def measure_peak_megabytes(loop_count):
        run_ffmpeg("-stream_loop", str(loop_count), "-i a.mp4 -c copy in/ana/long.mp4")
        arguments = [*MMID_COMMAND, *command.split(), "in", "-q", "-o", f"out{loop_count}"]
        _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        return usage.ru_maxrss / 1024

    save_video("a.mp4", (make_portrait(0), 5), audio=make_speech())
    Path("in/ana").mkdir(parents=True)
    # Two hours of decoded audio alone would take 460 MB.
    assert measure_peak_megabytes(1440) < measure_peak_megabytes(360) + 40
