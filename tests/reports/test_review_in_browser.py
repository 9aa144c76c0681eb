"""The review page in Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.cli import run_mmid
from support.media import make_portrait, save_image
from support.tables import get_column, read_index, read_rows, write_rows

CLEAN_WITH_OVERRIDES = "clean table.csv -o out --overrides downloads/overrides.csv"


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        pytest.skip("no Chromium or Chrome is on the PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """An offline page. A script error, a console error or a dialog fails the test."""
    page = browser.new_page(offline=True)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
    yield page
    page.close()
    assert not errors


def save_overrides(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save overrides").click()
    download.value.save_as("downloads/overrides.csv")


def test_saved_overrides_apply_to_later_runs(page):
    people = [f"p{index:02}" for index in range(11)] + ['=1+1,"ș"</script><img src=x onerror=alert(1)>']
    rows = [
        {"path": save_image(f"{index}-{image_index}#.png", make_portrait(index, image_index)), "person": person}
        for index, person in enumerate(people)
        for image_index in range(3)
    ]
    rows_before = run_mmid("clean -o out", write_rows("table.csv", rows)).rows
    page.goto(Path("out/report.html").resolve().as_uri())
    last_section = page.locator("details").last
    expect(last_section.locator("figure")).to_have_count(0)
    last_section.locator("summary").click()
    expect(last_section.locator("select")).to_have_count(3)
    page.get_by_role("searchbox").fill("onerror")
    section = page.locator("details:visible")
    section.evaluate("section => section.open = true")
    section.locator("select").nth(0).select_option("reject")
    section.locator("select").nth(1).select_option(index=3)
    relabeled_figure = section.locator("figure[data-item]").nth(1)
    file_name, new_person = relabeled_figure.get_attribute("title"), relabeled_figure.get_attribute("data-nearest")
    decode_images = "images => Promise.all(images.map(image => image.decode())).then(results => results.length)"
    assert section.locator("img").evaluate_all(decode_images) == 4
    save_overrides(page)
    assert list(read_rows("downloads/overrides.csv")[0]) == ["\ufeffitem", "decision", "person", "file"]

    rows_after = run_mmid(CLEAN_WITH_OVERRIDES).rows
    assert [row["person"] for row in rows_after if row["path"].endswith(file_name)] == [new_person]
    assert get_column(read_rows("out/rejected.csv"), "reason").count("the overrides reject it") == 1
    assert len(rows_after) < len(rows_before)
    page.reload()
    expect(page.get_by_role("button", name="Save overrides (2)")).to_be_visible()
    save_overrides(page)
    assert run_mmid(CLEAN_WITH_OVERRIDES).rows == rows_after


def test_relabeled_item_can_be_rejected(page):
    rows = [
        {"path": save_image(f"{index}.png", make_portrait(index // 2, index)), "person": "ab"[index // 2]}
        for index in range(4)
    ]
    write_rows("relabel.csv", [{"path": "0.png", "decision": "keep", "person": "b"}])
    run_mmid("clean -o out --overrides relabel.csv", write_rows("table.csv", rows))
    page.goto(Path("out/report.html").resolve().as_uri())
    menu = page.locator('figure[title="0.png"] select')
    expect(menu).to_have_value("keep")
    menu.select_option("reject")
    save_overrides(page)
    run_mmid(CLEAN_WITH_OVERRIDES)
    assert "0.png,a," in Path("out/rejected.csv").read_text()


def test_audio_clips_play(page, pipeline_outputs):
    page.goto((pipeline_outputs / "ok/report.html").as_uri())
    play_audio = "audio => (audio.muted = true, audio.play().then(() => audio.duration))"
    assert page.locator("audio").first.evaluate(play_audio) == pytest.approx(3, abs=0.01)
    assert page.locator("audio").count() == len(read_index(pipeline_outputs / "voices"))
