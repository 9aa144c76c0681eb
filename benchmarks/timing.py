"""Wall-clock time and peak memory of a subprocess."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident set size of a single process


def time_python(*arguments: object) -> ResourceUsage:
    """Run the Python interpreter with `arguments`, and exit if it fails."""
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"exit code {os.waitstatus_to_exitcode(wait_status)}: {process.args}")
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_maxrss / 1024)


def time_mmid(*arguments: object) -> ResourceUsage:
    return time_python("-m", "mmid", *arguments, "-q")
