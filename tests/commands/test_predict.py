"""`mmid predict`."""

from pathlib import Path

from support.cli import run_mmid
from support.media import make_portrait, save_image
from support.tables import get_column, read_rows


def test_predict_aligns_unlabeled_photos_and_keeps_other_modalities(pipeline_outputs):
    model = pipeline_outputs / "face"
    photos = [save_image(f"{person_index}.png", make_portrait(person_index, 3)) for person_index in (2, 1)]
    clip = min((pipeline_outputs / "data/voice/test").rglob("*.wav"))

    # With no detector selected, the model's own is used.
    result = run_mmid("predict -o out --model", model, *photos, clip, MMID_DETECTOR="")
    assert get_column(result.rows, "predicted") == ["003", "002", ""]
    assert get_column(read_rows("out/index.csv"), "confidence") == get_column(result.rows, "confidence")

    Path("excluded.txt").write_text("003")
    rows = run_mmid("predict --exclude excluded.txt --model", model, *photos).rows
    assert get_column(rows, "predicted") == ["", "002"]
    assert "takes faces" in run_mmid("predict --model", model, clip, exit_code=1).stderr
