"""Headless Chromium, signed in to a lab's dashboard."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from lab import PATIENCE
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]

expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def launch():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@contextmanager
def visit(chromium, link, **options):
    """A page that has opened the link. Its scripts must not fail, nor call on another machine."""
    site, faults = urlsplit(link), []
    options = {"viewport": {"width": 1440, "height": 900}, "locale": "en-GB"} | options

    def check(request):
        if urlsplit(request.url).hostname != site.hostname:
            faults.append(request.url)

    with chromium.new_context(base_url=f"{site.scheme}://{site.netloc}", **options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("request", check)
        page.on("pageerror", faults.append)
        page.on("console", lambda it: faults.append(it.text) if "Policy" in it.text else None)
        page.goto(link)
        yield page
    assert not faults


@pytest.fixture
def chromium():
    with launch() as browser:
        yield browser


@pytest.fixture
def page(lab, chromium):
    with visit(chromium, lab.json("dashboard")["url"]) as page:
        yield page
