"""The HTML report, in a real browser with no network."""

import dataclasses
import re
import shutil
from types import SimpleNamespace

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from harness.report.page import write_page
from harness.store.schema import PLANS
from harness.store.tables import write_table
from harness.verdicts.comparing import compare
from harness.verdicts.records import OperatorChange
from harness.verdicts.retiming import Retimer
from tests.verdicts.nights import Project, case, failure, pretend_to_retime

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

NASTY = "</script><img src=x onerror=window.broken=1>{{7*7}}"
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def retime_with_operators(*arguments):
    operators = [OperatorChange(NASTY, 12, 24, 1.0, 1.5)]
    return dataclasses.replace(pretend_to_retime(*arguments), operators=operators, structure=NASTY)


def night_of(slowdown):
    def variant(name, speedup, low, **columns):
        return case(100 / speedup, variant=name, speedup=speedup, speedup_low=low, speedup_high=9, **columns)

    return [
        case(100, variant="original"),
        variant("fused", 1.2, 1.1, error=1e-7),
        variant("lucky", 1.5, 0.9, error=1e-7),
        variant("refilled", 12, 11),
        case(slowdown, model=NASTY, family=NASTY),
        failure(model="broken") | {"cause": NASTY, "latency_ms": None},
    ]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    for night in range(8):
        project.commit(NASTY if night == 4 else "Work")
        run = project.run(*night_of(1.0 if night < 4 else 1.5))
    blocks = {"tensor": [NASTY], "offset": [0], "size": [64], "first_step": [0], "last_step": [1]}
    plan = {"run": run, "model": "net", "variant": "original", "point": "", **blocks}
    write_table(pl.DataFrame([plan], schema=PLANS), project.results / "runs" / run / "plans.parquet")
    write_page(project.results, None, project.folder / "before.html")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Retimer, "retime", retime_with_operators)
        compare(project.results)
    write_page(project.results, None, project.folder / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_BROWSER)
        page, events = browser.new_context(offline=True).new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", lambda error: events.append(error))
        page.on("console", lambda message: events.append(message.text))
        page.goto(url := (project.folder / "report.html").as_uri())
        yield SimpleNamespace(page=page, events=events, url=url, folder=project.folder)


def test_it_loads_nothing_else_and_runs_no_name(report):
    assert report.events == [report.url]
    assert report.page.evaluate("window.broken") is None
    expect(report.page.locator("img")).to_have_count(0)
    for place in ("#failures td", "#history td", "#variants h3", "#worse .operators td", "#memory title"):
        assert any(NASTY in text for text in report.page.locator(place).all_text_contents()), place


def test_what_got_worse_comes_first_with_its_cause(report):
    first = report.page.locator("main > section").first.locator(".card").first
    expect(first).to_contain_text("slower +50.0%")
    expect(first).to_contain_text("a pass changed")


def test_a_run_that_was_never_compared_is_not_shown_as_fine(report):
    assert "Not judged yet" in (report.folder / "before.html").read_text()
    expect(report.page.locator("#worse")).not_to_contain_text("Not judged yet")


def test_the_best_variant_is_checked_and_surely_faster(report):
    expect(report.page.locator("#variants td:has(.tag.improved)")).to_have_text(["fused best"])


def test_history_marks_the_commit_that_changed(report):
    expect(report.page.locator("#series")).to_have_value(f"{NASTY}/fused")
    expect(report.page.locator("#chart .point")).to_have_count(8)
    assert report.page.evaluate("document.getElementById('chart').layout.shapes.map(each => each.x0)") == [4]


def test_it_sorts_by_number_and_filters(report):
    table = report.page.locator(".group").first
    variants = table.locator("tbody tr:visible td:nth-child(2)")
    table.get_by_role("button", name="speed-up").click()
    expect(variants).to_have_text(["fused best", "lucky", "refilled", "original", "fused"])
    table.get_by_role("button", name="speed-up").click()
    expect(variants.first).to_have_text("refilled")
    report.page.fill("#filter", "NET lucky")
    expect(variants).to_have_text(["lucky"])
    expect(report.page.locator("#series option")).to_have_text(["net/lucky"])
    report.page.fill("#filter", "")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_both_schemes(report, scheme):
    def luminance(selector, name):
        colour = report.page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{name}")
        channels = [((int(each) / 255 + 0.055) / 1.055) ** 2.4 for each in re.findall(r"\d+", colour)]
        return 0.05 + sum(
            weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
        )

    report.page.emulate_media(color_scheme=scheme)
    background = luminance("body", "backgroundColor")
    assert (background > 0.5) == (scheme == "light")
    for selector in ("h1", ".quiet", "a", ".tag.regressed", ".tag.improved"):
        text = luminance(selector, "color")
        assert max(text / background, background / text) >= 4.5, selector
