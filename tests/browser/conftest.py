import pytest
from playwright.sync_api import expect, sync_playwright

from support.lab import Lab, launch_chromium

expect.set_options(timeout=45_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


@pytest.fixture
def lab(tmp_path):
    running = Lab(tmp_path)
    yield running
    running.close()
