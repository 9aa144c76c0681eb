"""The cache keys and stored results of split, vad and extract-faces. The literals were computed by release 086e81b."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.cli import run_mmid
from support.media import make_silence, save_audio

EMPTY_RESULT = {"pieces": [], "counts": {}, "turns": [], "problem": ""}


@pytest.mark.parametrize(
    ("arguments", "expected_key", "expected_fields"),
    [
        (
            "split a.wav --audio-only",
            "ee68070f3ab1993ae558d03fb00cedd9",
            {"pieces": [{"suffix": ".wav", "start": 0.0, "end": 1.0}]},
        ),
        (
            "vad a.wav --vad-model energy",
            "ba62f0333b0c87d0f3b40762b0144496",
            {"counts": {"remainders": 0, "remainder seconds": 0.0, "silent": 1}},
        ),
        ("extract-faces a.pgm --detector haar", "2229bc56842fb5bbd88f1dcbc564953a", {"counts": {"no face": 1}}),
        (
            "extract-faces a.pgm --detector haar --every 1 --pick central "
            "--max-per-speech 5 --min-face 20 --edge-faces",
            "40fc0c37a9fa752389185a4864ec9880",
            {"counts": {"no face": 1}},
        ),
    ],
)
def test_stored_work_matches_previous_release(arguments, expected_key, expected_fields):
    save_audio("a.wav", make_silence(1))
    Path("a.pgm").write_bytes(b"P5 64 64 255\n" + bytes(64 * 64))
    run_mmid(arguments, "-o out")
    with closing(sqlite3.connect("out/.mmid/ledger.sqlite")) as database:
        entries = database.execute("SELECT key, value FROM entry WHERE section = 'work'").fetchall()
    assert entries == [(expected_key, json.dumps(EMPTY_RESULT | expected_fields))]
