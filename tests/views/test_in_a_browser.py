"""The report as Chromium draws and prints it. The pictures stay in pytest's folder, to look at."""

import shutil
from datetime import date, timedelta
from random import Random

import pytest

from locum.audit import facts
from locum.views.html.writing import report
from tests.records import TRAFFIC, add_baseline, add_version, started
from tests.views.test_report import HOSTILE

pytestmark = pytest.mark.slow

# Text that lies on other text or outside the page, and the smallest that is drawn, in pixels.
MEASURE = """() => {
    const clashes = [], heights = [];
    for (const chart of document.querySelectorAll("svg[role=img]")) {
        const texts = [...chart.querySelectorAll("text")].filter(text => text.textContent.trim());
        const boxes = texts.map(text => text.getBoundingClientRect());
        boxes.forEach((a, i) => {
            heights.push(Math.max(a.height, 0));
            if (a.left < 0 || a.right > innerWidth) clashes.push(texts[i].textContent);
            boxes.slice(0, i).forEach((b, j) => {
                const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
                const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
                if (across > 2 && down > 3) clashes.push([i, j].map(k => texts[k].textContent));
            });
        });
    }
    const scrolling = [document.documentElement, ...document.querySelectorAll(".scrolls")];
    const overflows = scrolling.some(element => element.scrollWidth > element.clientWidth);
    return [clashes, Math.min(...heights), overflows];
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def eventful(folder, count):
    """Sites join one by one, with made-up scores, outages, rollbacks and a recall."""
    random, names = Random(0), [f"hospital-{index:02}" for index in range(count)]
    ledger = started(folder, dict.fromkeys(names, ("lesion",)), joined=1, baselines="independent")
    holdings = ledger.state.sites[names[0]].holdings
    for index, name in enumerate(names):
        if index:
            joined = facts.SiteJoined(site=name, holdings=holdings, traffic=TRAFFIC)
            ledger.append(joined, day=date(2024, 1, 1) + timedelta(20 * index))
        scores = {online: {"lesion": random.gauss(0.8, 0.01)} for online in ledger.state.online}
        add_version(ledger, name, scores)
        add_baseline(ledger, "independent", name, {name: {"lesion": random.gauss(0.78, 0.02)}})
        if index % 5 == 1:
            other = random.choice(names[:index])
            site = ledger.state.sites[other]
            now = "offline" if site.online else "online"
            ledger.append(facts.PresenceChanged(site=other, now=now))
        if index % 20 == 1:
            ledger.append(facts.RolledBack(site=names[0], version=1, reason=HOSTILE, user="u"))
        if index == 30:
            ledger.append(facts.Recalled(versions=[30, 31], reason=HOSTILE, user="u"))
    return report(folder).path


@pytest.mark.parametrize("count", [2, 50])
def test_it_is_legible_and_prints_without_a_request_or_a_script(browser, tmp_path, count):
    path, events = eventful(tmp_path, count), []
    page = browser.new_page(viewport={"width": 1100, "height": 900}, offline=True)
    for name in ("request", "dialog", "console", "pageerror"):
        page.on(name, lambda event, name=name: events.append(name))
    page.goto(path.as_uri())
    assert events == ["request"]
    assert page.locator(".lane").count() == page.locator("#served tbody tr").count() == count
    clashes, smallest, scrolls = page.evaluate(MEASURE)
    assert (clashes, scrolls) == ([], False) and smallest >= 8
    page.screenshot(path=tmp_path / "screen.png")
    assert page.pdf(path=tmp_path / "print.pdf", format="A4").startswith(b"%PDF")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 900})  # A4 within its margins.
    assert not page.evaluate(MEASURE)[2]
