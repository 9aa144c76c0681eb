import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from support.cli import run_mmid, start_extraction_process
from support.files import read_contents
from support.tables import get_column, read_index


def read_relocatable_contents(directory):
    """Return the files' bytes, with the index in a form that does not depend on the directory's location."""
    rows = [row | {"path": Path(row["path"]).relative_to(directory.resolve())} for row in read_index(directory)]
    return read_contents(directory) | {"index.csv": rows}


def test_cluster_that_loses_a_worker_matches_local_run(pipeline_outputs):
    from distributed import LocalCluster

    speeches = pipeline_outputs / "raw"
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options, scheduler_kwargs={"dashboard": False}, silence_logs=50) as cluster:
        scheduler = f"--scheduler {cluster.scheduler_address}"
        process = start_extraction_process("extract-faces -q -o faces", speeches, scheduler, stdout=subprocess.DEVNULL)
        while not list(Path("faces").glob("0*/*/*.jpg")):
            assert process.poll() is None
            time.sleep(0.01)
        psutil.Process(next(iter(cluster.workers.values())).pid).kill()
        assert process.poll() is None
        assert process.wait() == 0
        run_mmid("vad -o voices", speeches, scheduler)
        cluster_rows = run_mmid("similarity faces voices -o scores", scheduler, MMID_CACHE="cluster-cache").rows
        assert cluster.scheduler.n_tasks >= 20 + 20 + 2
    for name in ("faces", "voices"):
        assert read_relocatable_contents(Path(name)) == read_relocatable_contents(pipeline_outputs / name)
    local_rows = run_mmid("similarity faces voices -o scores", MMID_CACHE="local-cache").rows
    assert np.array(get_column(cluster_rows, "similarity"), float) == pytest.approx(
        np.array(get_column(local_rows, "similarity"), float), abs=2e-3
    )


def test_invalid_scheduler_address_exits_1(pipeline_outputs):
    result = run_mmid("vad -o out --scheduler nonsense://x", pipeline_outputs / "raw", exit_code=1)
    assert "no scheduler" in result.stderr
