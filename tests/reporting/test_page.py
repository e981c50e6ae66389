"""The page, read as text and in a browser."""

import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers.report_pages import MARKUP, Page, search

import bernhf


@pytest.fixture(scope="module")
def report():
    """A whole report in which every name is markup."""
    workspace = search(name=f"p{MARKUP}")
    (channel,), (measurement,) = workspace["channels"], workspace["measurements"]
    channel["name"] = workspace["observations"][0]["name"] = f"c{MARKUP}"
    channel["samples"][0]["name"] = f"s{MARKUP}"
    channel["samples"][1]["modifiers"][0]["name"] = measurement["config"]["poi"] = f"k{MARKUP}"
    measurement["name"] = f"m{MARKUP}"
    return bernhf.report(workspace, title=f"</title>{MARKUP}", toys=5, max_order=3)


@pytest.mark.slow
def test_verdicts_come_first_and_every_study_has_its_section(report):
    page = Page(report.html)
    assert page.sections == [
        *("summary", "selection", "fit", "interval", "scan", "limit", "significance", "ranking"),
        *("envelope", "spurious", "bias", "coverage", "absorption"),
        *("yields", "model", "provenance"),
    ]
    assert "could not be drawn" not in page.text
    assert len(set(page.images)) == len(page.images) > 10
    assert sum(tag == "table" for tag, _ in page.tags) == sum(bool(t.rows) for t in report.tables())


def test_names_stay_text(report):
    page = Page(report.html)
    for prefix in ("p", "c", "s", "k", "m", "</title>"):
        assert prefix + MARKUP in page.text
    assert not [tag for tag, attributes in page.tags if tag == "script" or "onerror" in attributes]


@pytest.fixture(scope="module")
def browser():
    # Chrome comes first, since the chromium of Ubuntu 24.04 has no sandbox that works.
    on_macos = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
    names = ("google-chrome", on_macos, "chromium", "chromium-browser")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        if os.environ.get("CI"):
            pytest.fail("CI needs chromium on PATH")
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    root = hasattr(os, "geteuid") and os.geteuid() == 0
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=path, chromium_sandbox=not root, args=[offline, "--disable-quic"]
        )


@contextmanager
def opened(browser, file):
    """Yield a tab with a file loaded, its errors, and its requests for anything else."""
    tab, errors, requests = browser.new_page(), [], []
    tab.on("console", lambda line: line.type in ("error", "warning") and errors.append(line.text))
    tab.on("pageerror", lambda error: errors.append(error.message))
    tab.on("request", lambda one: one.url == file.as_uri() or requests.append(one.url))
    tab.goto(file.as_uri(), wait_until="networkidle")
    yield tab, errors, requests
    tab.close()


@pytest.mark.slow
def test_the_page_loads_with_no_error_and_no_request(browser, report, tmp_path):
    report.save(file := tmp_path / "report.html")
    with opened(browser, file) as (tab, errors, requests):
        assert errors == []
        assert requests == []
        assert tab.title() == f"</title>{MARKUP}"
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        tab.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
        tab.emulate_media(media="print")
        tab.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 688


@pytest.mark.slow
def test_the_browser_would_notice(browser, report, tmp_path):
    server = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address, file = f"http://127.0.0.1:{server.server_port}/logo.png", tmp_path / "spoilt.html"
    spoilt = report.html.replace("<main>", f'<img src="{address}"><script>oops()</script><main>')
    try:
        file.write_text(spoilt, "utf-8")
        with opened(browser, file) as (_, errors, _):
            assert any("Content Security Policy" in error for error in errors)
        file.write_text(spoilt.replace("Content-Security-Policy", "none"), "utf-8")
        with opened(browser, file) as (_, errors, requests):
            assert requests == [address]
            assert "oops is not defined" in errors
    finally:
        server.shutdown()
        server.server_close()
