import io
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mmid.errors import MmidError
from mmid.manifest.csv_reader import parse_manifest, parse_table
from mmid.manifest.segment import Segment
from mmid.manifest.table import Table, write_csv
from support.cli import run_mmid
from support.media import make_silence, save_audio

STANDARD_CSV = "path,person,name,start,end\na.wav,00293,Ștefan Ö,0.5,62.25\na.wav,NA,Åsa,3,4\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + STANDARD_CSV,
        STANDARD_CSV.replace("\n", "\r\n"),
        STANDARD_CSV.replace("\n", "\r"),
        STANDARD_CSV.rstrip(),
        STANDARD_CSV.replace(",", "\t"),
        STANDARD_CSV.replace(",", " , ").replace(" Ștefan Ö ", "Ștefan Ö").replace(" Åsa ", "Åsa"),
        "sep=;\n" + STANDARD_CSV.replace(",", ";").replace("0.5", "0,5").replace("62.25", "62,250"),
        "Speeches, May,,,\n,,,,\n" + STANDARD_CSV.replace("\na.wav,NA", "\n\n,,,,\na.wav,NA"),
        STANDARD_CSV.replace("path,person,name,start", "Path,Person,NAME,Start"),
        STANDARD_CSV.replace("62.25", "0:01:02.25").replace(",3,", ",00:03,"),
        STANDARD_CSV.replace("\n", ",,\n"),
        STANDARD_CSV.replace("a.wav", ".\\a.wav"),
    ],
)
def test_csv_dialects_give_same_rows(text):
    save_audio("a.wav", make_silence(64))
    Path("t.csv").write_bytes(text.encode())
    rows = run_mmid("split t.csv -o out").rows
    assert [(row["person"], row["name"], row["source_start"], row["source_end"]) for row in rows] == [
        ("00293", "Ștefan Ö", "0.5", "62.25"),
        ("NA", "Åsa", "3", "4"),
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("path,name\na.wav,Ştefan\n".encode("cp1250"), "line 2: the text is not UTF-8"),
        (b"file,person\na.wav,1\n", "no `path` column"),
        (b"path,start\na.wav,soon\n", "line 2: start 'soon' is not a time"),
        (b"path,start\na.wav,nan\n", "is not a time"),
        (b'path,start\na.wav,"1,234"\n', "could be 1234 seconds"),
        (b"path,start\na.wav,1,5\n", "3 cells under 2 columns"),
        (b'path,name\na.wav,"open\na.wav,x\n', "quote"),
        (b"path,person,Person\na.wav,1,2\n", "2 columns named 'person'"),
        (b"path,person\n,1\n", "line 2: path is empty"),
        (b"path,split\na.wav,later\n", "is not one of train, val, test"),
        (b"path,person,start\na.wav,1", "ends in the middle of a row"),
        (b"path,person\n", "no rows"),
        (b"", "is empty"),
    ],
)
def test_invalid_table_error_names_file_and_cause(data, cause):
    Path("t.csv").write_bytes(data)
    message = run_mmid("split t.csv -o out", exit_code=1).stderr
    assert "t.csv" in message
    assert cause in message
    assert not Path("out").exists()


def test_parse_manifest_gives_typed_segments():
    data = b"path,Person,start,end,party\na.wav,007,0,1:02.5,Green\nb.jpg,008,,,\n"
    manifest = parse_manifest(data, "t.csv", Path("/data"), first_row_index=5)
    assert manifest.columns == ["path", "person", "start", "end", "party"]
    assert manifest.segments == [
        Segment("/data/a.wav", 0.0, 62.5, person="007", extra={"party": "Green"}, row_index=5),
        Segment("/data/b.jpg", person="008", extra={"party": ""}, row_index=6),
    ]
    assert manifest.to_table() == parse_table(data, "t.csv", Path("/data"), required_column="path")


@given(st.lists(st.text(st.sampled_from("'=+-@\t\r\n\",; a1.é<")), min_size=1, max_size=5))
def test_any_text_survives_round_trip(texts):
    table = Table(["path", "text"], [{"path": "/data/-a.wav", "text": text} for text in texts])
    write_csv(table, stream := io.StringIO(), Path("/data"))
    assert parse_manifest(stream.getvalue().encode(), "t", Path("/data")).to_table() == table


@given(st.text(st.sampled_from('path,;"\n\r start1:.\0')))
@example('"path\n')
def test_any_input_gives_manifest_or_named_error(text):
    try:
        assert "path" in parse_manifest(f"path,start{text}".encode(), "t.csv", Path("/")).columns
    except MmidError as error:
        assert "t.csv" in str(error)
