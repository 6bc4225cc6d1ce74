"""The console in Chromium."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.raw import SUBJECT, item, result

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = 30_000

pytestmark = pytest.mark.skipif(
    not (CHROMIUM or os.environ.get("EVALPLANE_TEST_REQUIRE_BROWSER")), reason="needs chromium"
)
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def page(console):
    """Signed in by a one-time link. A script's error or a breach of the CSP fails the test."""
    assert CHROMIUM, "chromium is required here, and is not installed"
    complaints = []
    # For each test, because Playwright's event loop would stand in the way of async tests.
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(base_url=console.url, viewport={"width": 1200, "height": 600})
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.goto(console.api.CreateSignInLink().path)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
        yield page
        browser.close()
    assert complaints == []


def test_person_watches_an_experiment_finish_and_approves_a_proposal(page, api, desk):
    desk.dataset()
    desk.policy('autonomy = "review"')
    desk.dataset(20, "SPLIT_DEV", start=1000)
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":10}')
    experiment = api.CreateExperiment(
        subject=SUBJECT, dataset="cases", candidate="2", baseline="1"
    ).experiment
    desk.worker.complete(*map(desk.answer, desk.worker.claim_now(20)))

    page.goto(f"/experiments/{experiment.id}?show=runs")
    expect(page.locator("#progress")).to_contain_text("20 of 40")
    link = page.get_by_role("link", name="Run 12", exact=True)
    link.focus()
    top = link.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0
    desk.worker.finish(desk.answer)
    expect(page.locator("#progress")).to_contain_text("40 of 40")
    expect(page.get_by_role("heading", level=1)).to_contain_text("done")
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)

    page.get_by_role("link", name="Inbox").click()
    desk.decide({"skill": 90}, title="Raise the skill")
    page.locator("#mine").get_by_role("link", name="Raise the skill").click()
    page.get_by_role("button", name="Approve").focus()
    page.keyboard.press("Enter")
    page.keyboard.type("I have read the evidence")
    with page.expect_response(page.url):  # a refresh, which must leave the form alone
        pass
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)

    expect(page.locator("#verdict")).to_contain_text("Approved: I have read the evidence")
    page.get_by_role("link", name=SUBJECT).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("v3 is live")
    assert desk.live()["skill"] == 90


def test_link_from_another_site_opens_its_page_despite_the_strict_cookie(page, console):
    page.goto(f'data:text/html,<a href="{console.url}/workers">Workers</a>')
    page.get_by_role("link").click()
    expect(page.get_by_role("heading", name="Workers")).to_be_visible()


def test_awkward_items_are_shown_as_text_and_fit_a_phone(page, api, public_data):
    lines = (public_data / "awkward_items.jsonl").read_text().strip().split("\n")
    rows = [json.loads(line) for line in lines]
    api.import_items([item(row.pop("input"), **row) for row in rows])
    experiment = api.experiment(1, baseline="1")
    api.worker().finish(lambda run: result(run, output_json=run.item.input_json))
    page.set_viewport_size({"width": 360, "height": 700})

    for path in ("/datasets/cases", f"/experiments/{experiment.id}?show=items"):
        page.goto(path)
        shown = page.locator("main").text_content()
        for text in (
            '{"order": 9007199254740993}',
            '{"zebra": 1, "apple": 2.0}',
            r"nul \x00 inside",
            r"half an emoji \ud83d",
            "é, 日本語, 😀",
            r"<script>alert(1)</script> \x1b[31m",
            '"00123"',
        ):
            assert text in shown
        assert page.locator("main script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
