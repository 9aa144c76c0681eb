import contextlib
import os
import pty
import re
import subprocess

from support.cli import run_mmid_subprocess, start_mmid_process
from support.media import make_portrait, make_speech, save_audio, save_image

COLOR_ESCAPE = re.compile(r"\x1b\[(\d+;)*(3\d|9\d)[;m]")


def run_on_terminal(*parts):
    """Run mmid on a pseudo-terminal, and return its exit code and output."""
    primary, secondary = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    process = start_mmid_process(*parts, stdin=secondary, stdout=secondary, stderr=secondary, env=environment)
    os.close(secondary)
    output = b""
    with contextlib.suppress(OSError), open(primary, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            output += chunk
    return process.wait(), output.decode()


def test_terminal_gets_progress_bars_and_log_gets_plain_summary(pipeline_outputs):
    photo = save_image("a.png", make_portrait(1))
    exit_code, output = run_on_terminal("extract-faces", photo, "-o out")
    assert exit_code == 0
    assert "detecting faces" in output
    assert "1 face from 1 row" in output
    assert "source_id" not in output
    assert re.search(r"a\.png +002", run_on_terminal("predict", photo, "--model", pipeline_outputs / "face")[1])
    assert run_on_terminal("vad -o none")[0] == 2
    assert run_mmid_subprocess("extract-faces -o log", photo).stderr == "mmid: 1 face from 1 row (0 reused), in log\n"
    assert run_mmid_subprocess("extract-faces -o log -q", photo).stderr == ""


def test_no_color_disables_color(monkeypatch):
    save_image("a.png", make_portrait(1))
    assert COLOR_ESCAPE.search(run_on_terminal("--help")[1])
    monkeypatch.setenv("NO_COLOR", "1")
    commands = ["--help", "vad --nonsense", "extract-faces a.png -o out"]
    assert not [command for command in commands if COLOR_ESCAPE.search(run_on_terminal(command)[1])]


def test_closed_pipe_is_silent():
    save_audio("a.wav", make_speech())
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = start_mmid_process("vad a.wav -o out -q", stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    stderr = process.communicate()[1]
    assert (process.returncode, stderr) == (0, b"")
