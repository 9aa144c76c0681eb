"""Run the mmid command line, in this process or in a subprocess."""

import csv
import io
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

PROJECT_ROOT = Path(__file__).parents[2]
MMID_COMMAND = [sys.executable, "-m", "mmid"]


@dataclass
class CliResult:
    stdout: str
    stderr: str

    @property
    def rows(self):
        """The CSV table on stdout, as one dict per row."""
        return list(csv.DictReader(io.StringIO(self.stdout, newline="")))


def split_arguments(parts):
    """Build an argument list: a string is split at whitespace, and any other value (a Path) is one argument."""
    return [argument for part in parts for argument in (part.split() if isinstance(part, str) else [str(part)])]


def run_mmid(*parts, exit_code=0, stdin="", **environment):
    """Run mmid in this process, and assert that it returns `exit_code` without a traceback.

    Args:
        parts: The arguments; see `split_arguments`.
        exit_code: The expected exit code.
        stdin: The text on standard input.
        environment: Environment variables to set during the call.
    """
    from mmid.cli.app import run_cli

    # Real files, because the command writes its table to the file descriptor of stdout.
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as stdin_file,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as stdout_file,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="", errors="backslashreplace") as stderr_file,
    ):
        stdin_file.write(stdin)
        stdin_file.seek(0)
        with (
            mock.patch.dict(os.environ, environment),
            mock.patch.multiple(sys, stdin=stdin_file, stdout=stdout_file, stderr=stderr_file),
        ):
            actual_exit_code = run_cli(split_arguments(parts))
        stdout_file.seek(0)
        stderr_file.seek(0)
        result = CliResult(stdout_file.read(), stderr_file.read())
    return _check_result(result, actual_exit_code, exit_code)


def run_mmid_subprocess(*parts, exit_code=0, stdin="", **environment):
    """Like `run_mmid`, in a new interpreter. For tests of imports, pipes and process-wide state."""
    process = subprocess.run(
        [*MMID_COMMAND, *split_arguments(parts)],
        input=stdin.encode(),
        capture_output=True,
        env=os.environ | environment,
        check=False,
    )
    return _check_result(CliResult(process.stdout.decode(), process.stderr.decode()), process.returncode, exit_code)


def start_mmid_process(*parts, **popen_options):
    """Start mmid and return its Popen. It has the default SIGINT disposition; see `pytest_configure` in conftest.py."""
    return subprocess.Popen([*MMID_COMMAND, *split_arguments(parts)], **popen_options)


def start_extraction_process(*parts, **popen_options):
    """Like `start_mmid_process`, but every finished row is saved at once, so that a short run can be interrupted."""
    program = (
        "import mmid.storage.incremental_extraction as extraction; extraction.SAVE_INTERVAL_SECONDS = 0; "
        "from mmid.cli.app import main; main()"
    )
    return subprocess.Popen([sys.executable, "-c", program, *split_arguments(parts)], **popen_options)


def list_imported_packages(*parts):
    """Return the set of top-level packages that a successful command imports."""
    lines = run_mmid_subprocess(*parts, PYTHONPROFILEIMPORTTIME="1").stderr.splitlines()
    return {line.split("|")[-1].strip().split(".")[0] for line in lines if line.startswith("import time:")}


def _check_result(result, actual_exit_code, expected_exit_code):
    assert "Traceback" not in result.stderr, result.stderr
    assert actual_exit_code == expected_exit_code, f"exit code {actual_exit_code}: {result.stderr}"
    return result
