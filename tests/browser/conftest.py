import pytest
from playwright.sync_api import expect, sync_playwright

from support.lab import Lab, launch_chromium

expect.set_options(timeout=45_000)


@pytest.fixture
def lab(tmp_path):
    running = Lab(tmp_path)
    yield running
    running.close()


@pytest.fixture
def page(lab):
    """More tabs come from `page.context.new_page()`."""
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        context = browser.new_context(viewport={"width": 1280, "height": 1400})
        context.set_default_timeout(60_000)
        ours = []
        context.on("weberror", lambda e: ours.append(e.error.stack or ""))
        yield context.new_page()
        browser.close()
    assert [stack for stack in ours if "/durable-agent/" in stack] == []
