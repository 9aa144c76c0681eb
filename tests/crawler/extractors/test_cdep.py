import re
import statistics
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from support.crawling import CDEP_BLOCK, DAY, DAY_OPTIONS, list_cdep_sittings, read_videos, run_crawl
from support.mock_site import CDEP_PREFIX, make_cdep_page, make_cdep_speaker
from support.shared_data import SITES_DIRECTORY
from support.tables import get_column, read_rows

PROFILE_PATH = "/ords/pls/parlam/structura2015.mp"


def crawl_tables(site, since, until):
    return run_crawl(site, f"--no-video --since {since} --until {until}", source="cdep")


def crawl_day(site, *options, exit_code=0):
    return run_crawl(site, DAY_OPTIONS, *options, source="cdep", exit_code=exit_code)


def add_sitting_with_two_members(site, sitting_id, day, first_number, second_number):
    first_block = ("0,900", make_cdep_speaker("Domnul A B", first_number) + "Da.")
    site.add_sitting(sitting_id, day, first_block, ("901,999", make_cdep_speaker("C D", second_number) + "Nu"))


def test_saved_sitting_in_legacy_layout(mock_site, shared_data):
    directory = SITES_DIRECTORY / "cdep/2013_legacy"
    prefix = "/pls/steno/steno"
    mock_site.put(f"{prefix}.calendar?an=2013", f'<a href="{prefix}.data?cam=2&idl=1&dat=20130610">10</a>')
    mock_site.files[f"{prefix}.data"] = (directory / "steno.data-20130610.html").read_bytes()
    for item_number in range(1, 13):
        transcript = (directory / f"steno.stenograma-7277-{item_number}.html").read_bytes()
        mock_site.files[f"{prefix}.stenograma?idm={item_number}"] = transcript
    result = crawl_tables(mock_site, "2013-06-10", "2013-06-10")
    rows = result.rows
    # 115 blocks have times, and 9 of them are guests'. One block of speech has no times.
    assert len(rows) == 106
    assert "9 with no official ID, 1 with no times" in result.stderr
    chair_counts = Counter((row["person"], row["name"]) for row in rows if row["role"] == "chair")
    assert chair_counts == {("cdep-2012-2-168", "Viorel Hrebenciuc"): 58, ("cdep-2012-2-271", "Ioan Oltean"): 10}
    assert (rows[0]["start"], rows[-1]["end"]) == ("0.1", "5040.344")
    assert all(float(row["end"]) < float(next_row["start"]) for row, next_row in pairwise(rows))
    assert sum(float(row["end"]) - float(row["start"]) < 3 for row in rows) == 17
    assert {"Gabriela-Maria Podaşcă", "Máté András-Levente"} <= set(get_column(rows, "name"))
    text = " ".join(get_column(rows, "text"))
    assert not re.search("detalii vot|ministrul sănătăţii\\)|vânzarea terenurilor|După pauză|Hrebenciuc:", text)
    assert rows[1]["text"].startswith("O să vă rog să vă îndreptaţi")
    words_per_minute = [len(row["text"].split()) * 60 / (float(row["end"]) - float(row["start"])) for row in rows]
    assert statistics.median(words_per_minute) == pytest.approx(130, abs=6)
    assert sum(int(row["speeches"]) for row in read_rows("raw/people.csv")) == 106


def test_saved_calendar_and_profile_in_current_layout(mock_site, shared_data):
    directory = SITES_DIRECTORY / "cdep/2026_current"
    add_sitting_with_two_members(mock_site, 1, "2026-02-02", 189, 65)
    mock_site.files[f"{CDEP_PREFIX}.calendar?an=2026"] = (directory / "steno_cal_2026.html").read_bytes()
    mock_site.files[f"{PROFILE_PATH}?idm=189"] = (directory / "deputat_189.html").read_bytes()
    mock_site.put(f"{CDEP_PREFIX}.data", make_cdep_page(""))
    rows = crawl_tables(mock_site, "2026-01-01", "2026-12-31").rows
    assert get_column(rows, "person") == ["cdep-2024-2-189", "cdep-2024-2-65"]
    assert len(read_rows("raw/pending.csv")) == 27


def test_blocks_without_one_identified_speaker_are_skipped(mock_site):
    chair = make_cdep_speaker("Domnul Ştefan Unu", 1)
    second_member = make_cdep_speaker("Doamna Țica Doi", 2)
    third_member = make_cdep_speaker("Domnul Trei Trei", 3)
    mock_site.add_sitting(
        9,
        DAY,
        (",", "<i>Lucrările au fost conduse de domnul Unu Ștefan, asistat de doamna Țica Doi, secretar.</i>"),
        ("0,1000", chair + "<p>Bună<p>ziua. <i>(Aplauze.)</i>"),
        ("1001,2000", "<p>Se aplică <i>de facto</i> legea."),
        ("2001,3000", second_member + "=1+1"),
        ("3001,4000", second_member + "Cred că" + third_member + "Nu!"),
        ("4001,5000", "Tot eu." + second_member + "Ba da."),
        ("5001,6000", make_cdep_speaker("Voci din sală", 1) + "Vot!"),
        ("6001,7000", make_cdep_speaker("Domnul Trei Trei (din sală)", 3) + "Vot!"),
        ("7001,8000", make_cdep_speaker("Domnul Oaspete Patru") + "Mulţumesc."),
        (",", third_member + "Termen?"),
        ("8001,9000", "Și încă ceva."),
        (",", "<i>(În continuare, şedinţa a fost condusă de doamna deputat Țica Doi.)</i>"),
        ("9001,9500", "Cine vorbeşte?"),
        ("9501,9900", second_member + "Continuăm."),
    )
    result = crawl_tables(mock_site, DAY, DAY)
    assert [(row["person"][-1], row["role"], row["start"], row["text"]) for row in result.rows] == [
        ("1", "chair", "0", "Bună ziua."),
        ("1", "chair", "1.001", "Se aplică de facto legea."),
        ("2", "member", "2.001", "'=1+1"),
        ("3", "member", "8.001", "Și încă ceva."),
        ("2", "chair", "9.501", "Continuăm."),
    ]
    counts = "1 with no named speaker, 1 with no official ID, 1 with no times, 2 with several speakers, 2 with words"
    assert counts in result.stderr


def test_member_keeps_one_id_across_legislatures(mock_site):
    add_sitting_with_two_members(mock_site, 1, "2025-05-05", 22, 23)
    mock_site.add_sitting(2, "2024-05-05", ("0,900", make_cdep_speaker("Domnul A B", 23, 2020) + "Da."))
    queries = ["idm=23&cam=2&leg=2020", "idm=22&cam=2&leg=2024"]
    profile = "".join(f'<a href="structura2015.mp?{query}">x</a>' for query in queries)
    for query in queries:
        mock_site.put(f"{PROFILE_PATH}?{query}", profile)
    assert crawl_tables(mock_site, "2025-01-01", "2025-12-31").rows[0]["person"] == "cdep-2020-2-23"
    rows = crawl_tables(mock_site, "2024-01-01", "2025-12-31").rows
    assert get_column(rows, "person") == ["cdep-2020-2-23", "cdep-2020-2-23", "cdep-2024-2-23"]
    assert sum("idm=22" in request.path for request in mock_site.requests) == 1


def test_name_keeps_spelling_of_its_sitting(mock_site):
    mock_site.add_sitting(8, "2026-05-04", ("0,900", make_cdep_speaker("Doamna Ana Pop", 1) + "Da."))
    mock_site.add_sitting(9, DAY, ("0,900", make_cdep_speaker("Doamna Ana Pop-Rus", 1) + "Da."))
    assert get_column(crawl_tables(mock_site, "2026-05-04", DAY).rows, "name") == ["Ana Pop", "Ana Pop-Rus"]


@pytest.mark.parametrize("origin", ["link", "player", "--video-url", "--video-dir"])
def test_video_is_located(mock_site, sample_videos, origin):
    html = {"link": '<video src="/v/9.mp4">', "player": "<a onclick=\"go('htp_jwplayer?stream=9')\">video</a>"}
    mock_site.add_sitting(9, DAY, CDEP_BLOCK, extra_html=html.get(origin, ""))
    mock_site.put("/ords/pls/steno/htp_jwplayer", '<script>setup({file: "\\/v\\/9.mp4"})</script>')
    mock_site.files["/v/9.mp4"] = sample_videos[0]
    Path("local").mkdir()
    Path(f"local/{DAY}_9.mp4").write_bytes(sample_videos[0])
    Path(f"local/{DAY}_19.mp4").write_bytes(sample_videos[1])
    option_value = {"--video-url": mock_site.url + "/v/{id}.mp4", "--video-dir": "local"}.get(origin)
    if option_value:
        assert "pass --video-url or --video-dir" in crawl_day(mock_site).stderr
    (row,) = crawl_day(mock_site, f"{origin} {option_value}" if option_value else "").rows
    assert Path(row["path"]).read_bytes() == sample_videos[0]
    assert crawl_day(mock_site).rows[0]["path"] == row["path"]


def test_each_sitting_of_day_uses_video_on_its_summary(mock_site, sample_videos):
    for sitting_id, video in zip((8, 9), sample_videos, strict=True):
        mock_site.add_sitting(sitting_id, DAY, CDEP_BLOCK, extra_html=f'<video src="/{sitting_id}.mp4">')
        mock_site.files[f"/{sitting_id}.mp4"] = video
    list_cdep_sittings(mock_site, [8, 9], procedures=("sumar", "stenograma"))
    assert read_videos(crawl_day(mock_site).rows) == sample_videos


def test_malformed_video_url_is_item_error(mock_site):
    mock_site.add_sitting(9, DAY, CDEP_BLOCK, extra_html='<video src="http://[/9.mp4">')
    crawl_day(mock_site, "--no-video", exit_code=3)


def test_video_linked_by_two_sittings_is_rejected(mock_site):
    for sitting_id in (8, 9):
        mock_site.add_sitting(sitting_id, DAY, CDEP_BLOCK, extra_html='<video src="/day.mp4">')
    list_cdep_sittings(mock_site, [8, 9])
    assert "video of 2 sittings" in crawl_day(mock_site, exit_code=3).stderr
