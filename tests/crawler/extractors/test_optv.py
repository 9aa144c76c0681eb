import json
from pathlib import Path

from support.cli import run_mmid
from support.crawling import DAY, read_videos, run_crawl
from support.shared_data import SITES_DIRECTORY
from support.tables import get_column, read_rows


def make_speech(media, wikidata_id="Q1", passages=(), **fields):
    """`passages` are (speaker name, text) pairs."""
    text_body = [{"type": "speech", "speaker": name, "text": text} for name, text in passages]
    return {
        "parliament": "AT",
        "media": {"duration": 5, **media},
        "people": [{"label": "Öst Eins", "wid": wikidata_id, "context": "main-speaker"}],
        "textContents": [{"textBody": text_body}],
        **fields,
    }


def make_file_speech(url, **options):
    return make_speech({"videoFileURI": url}, **options)


def make_session(*speeches):
    return {"meta": {"session": "1", "dateStart": f"{DAY}T09:00:00"}, "data": speeches}


def test_saved_session_files(shared_data):
    rows = run_mmid("crawl optv --no-video -o raw --base-url", SITES_DIRECTORY / "optv").rows
    german_rows = [row for row in rows if row["session"].endswith("de")]
    durations = [("Q73951", 1774), ("Q73951", 23), ("Q16019", 71), ("Q16019", 3272), ("Q88158", 298), ("Q88158", 3709)]
    assert [(row["person"], row["role"], row["start"], row["end"]) for row in german_rows] == [
        (person, "chair", "0", str(seconds)) for person, seconds in durations
    ]
    assert len({row["path"] for row in rows}) == 6 + 5


def test_html_listing_and_single_file_give_same_rows(mock_site, sample_videos):
    text = "Danke, das ist eine lange Rede."
    session = make_session(
        make_file_speech("a/v.mp4#t=1,2.5", passages=[("Vorsitz", "Bitte."), ("Dr. Öst Eins", text)]),
        make_file_speech("a/v.mp4#t=npt:0:03"),
        make_file_speech("b/v.mp4"),
        make_file_speech("c.mp4", wikidata_id=""),
        make_file_speech("d.mp4", debug={"confidence": 0.5}),
        make_file_speech("e.mp4", passages=[("Öst Eins", "Frage?"), ("Andere", "Eine lange Antwort.")]),
        make_file_speech("f.mp4"),
        make_file_speech("f.mp4"),
    )
    mock_site.put("/files/", '<a href="1-session.json">1</a><a href="README">readme</a>')
    mock_site.put("/files/1-session.json", session)
    mock_site.files |= {"/files/a/v.mp4": sample_videos[0], "/files/b/v.mp4": sample_videos[1]}
    rows = run_crawl(mock_site, f"--base-url {mock_site.url}/files/", source="optv").rows
    assert [(row["start"], row["end"]) for row in rows] == [("1", "2.5"), ("3", "8"), ("0", "5")]
    assert read_videos(rows) == [sample_videos[0], *sample_videos]
    assert rows[0]["text"] == text
    assert mock_site.count_bytes_sent(".mp4") == sum(map(len, sample_videos))
    assert run_crawl(mock_site, f"--base-url {mock_site.url}/files/1-session.json", source="optv").rows == rows


def test_times_refer_to_downloaded_url(mock_site):
    file_speeches = [make_file_speech(url) for url in ("v.mp4#t=3,5", "v.mp4")]
    stream_speeches = [make_speech({"videoStreamURI": url}) for url in ("a.m3u8", "b.m3u8", "c.m3u8#t=1,3")]
    mock_site.put("/", make_session(*file_speeches, *stream_speeches))
    rows = run_crawl(mock_site, "--no-video", source="optv").rows
    assert [(row["speech"][-1], row["start"]) for row in rows] == [("1", "3"), ("3", "0"), ("4", "0"), ("5", "1")]


def test_session_is_pending_until_videos_are_published(mock_site, sample_videos):
    mock_site.put("/", make_session(make_speech({}), make_speech({})))
    run_crawl(mock_site, source="optv")
    assert get_column(read_rows("raw/pending.csv"), "for") == ["video"]
    mock_site.put("/", make_session(make_file_speech("0.mp4"), make_file_speech("1.mp4")))
    mock_site.files |= {"/0.mp4": sample_videos[0], "/1.mp4": sample_videos[1]}
    assert read_videos(run_crawl(mock_site, "--since 2100-01-01", source="optv").rows) == sample_videos


def test_remote_listing_cannot_refer_to_local_file(mock_site):
    Path("private.json").write_text(json.dumps(make_session(make_file_speech(f"{mock_site.url}/v.mp4"))))
    mock_site.put("/", [{"download_url": str(Path("private.json").resolve())}, {"download_url": None}])
    assert not run_crawl(mock_site, "--no-video", source="optv", exit_code=3).rows
