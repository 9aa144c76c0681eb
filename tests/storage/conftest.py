from pathlib import Path

import numpy as np
import pytest

from support.media import make_portrait, make_speech, save_video
from support.tables import write_rows


@pytest.fixture
def speech_rows():
    """The rows of raw/index.csv: two speeches in raw/a.mp4."""
    Path("raw").mkdir()
    audio = np.concatenate([make_speech(0), make_speech(1)])
    save_video("raw/a.mp4", (make_portrait(0), 5), (make_portrait(1), 5), audio=audio)
    rows = [
        {"path": "a.mp4", "person": "ana", "session": "mon", "speech": "1", "start": 0, "end": 5},
        {"path": "a.mp4", "person": "bo", "session": "mon", "speech": "2", "start": 5, "end": 10},
    ]
    write_rows("raw/index.csv", rows)
    return rows
