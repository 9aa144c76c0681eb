import json
import re
from collections import Counter
from pathlib import Path

from support.cli import run_mmid
from support.crawling import DAY, run_crawl
from support.shared_data import SITES_DIRECTORY
from support.tables import get_column, read_rows

GUID = "0a1b2c3d-0000-4000-8000-00000000abcd"


def read_saved_response(file_name):
    return json.loads((SITES_DIRECTORY / "riksdag" / file_name).read_text("utf-8-sig"))


def add_website_debate(site, document_id, page_data):
    """Add a debate whose speakers are only on its web page."""
    site.put(f"/dokumentstatus/{document_id}.json", {"dokumentstatus": {"webbmedia": {"media": {"debateurl": "/tv"}}}})
    site.put("/tv", f"<script id=__NEXT_DATA__>{json.dumps(page_data)}</script>")


def index_speeches(rows):
    return {row["speech"]: (row["person"], row["name"], row["start"], row["end"]) for row in rows}


def test_saved_responses_agree_with_open_parliament_tv(mock_site, shared_data):
    for document_id in ("HD1092", "HD01UU13"):
        status = read_saved_response(f"{document_id}-debatt.json")
        mock_site.put(f"/dokumentstatus/{document_id}.json", {"dokumentstatus": status})
    mock_site.put("/dokumentstatus/GY01AU1.json", read_saved_response("bulk-bet-gy01au1.json"))
    mock_site.put("/dokumentstatus/H210692.json", read_saved_response("bulk-ip-h210692.json"))
    add_website_debate(mock_site, "HD01SfU35", read_saved_response("HD01SfU35-webbtv-pagedata.json"))
    mock_site.list_documents("HD1092", "HD01UU13", "GY01AU1", "H210692", "HD01SfU35")
    result = run_crawl(mock_site, "--no-video")
    expected_counts = {"2015-06-22-se": 7, "2025-11-11-se": 11, "2026-05-21-se": 3, "2026-06-03-se": 26}
    assert Counter(get_column(result.rows, "session")) == expected_counts
    assert "56 with times from before 2012" in result.stderr
    speeches = index_speeches(result.rows)
    assert speeches["HD1092-4"] == ("02910042914", "Carina Ödebrink", "736", "976")
    assert speeches["HD01SfU35-6"] == ("0271338654822", "Ola Möller", "529", "931")
    assert speeches["H210692-150"] == ("e43d5d9f-896f-4d05-bb2e-edb43d3ea31c", "Mehmet Kaplan", "9", "144")
    assert not re.search("<p>|Applåder", " ".join(get_column(result.rows, "text")))

    # The same debate from Open Parliament TV has the same people, and adds no duplicate row.
    combined_rows = run_mmid("crawl optv --no-video -o raw --base-url", SITES_DIRECTORY / "optv").rows
    assert Counter(get_column(combined_rows, "session"))["2025-11-11-se"] == 39
    optv_rows = run_mmid("crawl optv --no-video -o optv --base-url", SITES_DIRECTORY / "optv").rows
    assert index_speeches(optv_rows)["SE-2025-030-4"] == speeches["HD1092-4"]


def test_person_ids_times_and_pagination(mock_site):
    text = "<p>Ett.</p><p>(Applåder)</p><p>Två &amp; tre.</p>"
    speeches = [
        {"intressent_id": GUID, "intressent_id2": "0042", "anf_text": text},
        {"intressent_id": "00000000-0000-0000-0000-000000000000"},
        {"anf_sekunder": "0", "anf_typ": "talmansanförande"},
        {"startpos": "9", "anf_typ": "talmansanförande"},
    ]
    mock_site.add_debate("A", "2026-05-05", speeches)
    mock_site.add_debate("B", "2026-05-06", [{"intressent_id": GUID.upper()}])
    mock_site.add_debate("C", "2011-05-06")
    first_page = {"dokument": {"dok_id": "A"}, "@nasta_sida": "/dokumentlista/?p=2"}
    mock_site.put("/dokumentlista/", {"dokumentlista": first_page})
    mock_site.put("/dokumentlista/?p=2", {"dokumentlista": {"dokument": [{"dok_id": "B"}, {"dok_id": "C"}]}})
    result = run_crawl(mock_site, "--no-video")
    roles = [(row["person"], row["role"]) for row in result.rows]
    assert roles == [("0042", "member"), ("007", "chair"), ("0042", "member")]
    assert result.rows[0]["text"] == "Ett. Två & tre."
    assert "1 with no official ID, 1 with no times, 1 with times from before 2012" in result.stderr
    person_row = read_rows("raw/people.csv")[0]
    assert (person_row["name"], person_row["speeches"], person_row["seconds"]) == ("Ledamot Å", "2", "4")

    Path("aliases.csv").write_text("alias,person\n007,0042\n0042,ana\n")
    assert set(get_column(run_crawl(mock_site, "--no-video --aliases aliases.csv").rows, "person")) == {"ana"}
    Path("excluded.txt").write_text(GUID)
    assert get_column(run_crawl(mock_site, "--no-video --exclude excluded.txt").rows, "person") == ["007"]
    for alias_rows, message in {"a,b\nb,a": "cycle", "a,b\na,c": "both b and c", "a,": "no person"}.items():
        Path("aliases.csv").write_text(f"alias,person\n{alias_rows}\n")
        assert message in run_crawl(mock_site, "--no-video --aliases aliases.csv", exit_code=1).stderr


def test_web_page_with_unknown_fields_is_error(mock_site):
    content = {"broadcastInformation": {"date": DAY}, "speakers": [{"from": 0, "length": 2, "who": "007"}]}
    add_website_debate(mock_site, "A", {"props": {"pageProps": {"contentApiData": content}}})
    mock_site.list_documents("A")
    assert "cannot be parsed as" in run_crawl(mock_site, exit_code=3).stderr


def test_stage_directions_in_plain_text_are_removed(mock_site):
    text = "Ett (och ett halvt).\r\n(Applåder)\r\n(LEDAMOT Ä (X): Nej!)\r\nTvå."
    mock_site.add_debate("A", DAY, [{"anf_text": text}])
    assert get_column(run_crawl(mock_site, "--no-video").rows, "text") == ["Ett (och ett halvt). Två."]
