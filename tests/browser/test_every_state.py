"""Every state of every view, with hostile text in it, in both themes, narrow and wide.

With SCREENSHOTS=FOLDER, each is saved as a picture.
"""

import pytest
from playwright.sync_api import expect

from durable_agent.testing import ToolCall
from support.lab import button, row
from support.server import error
from support.world import SET_UP

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_no_serious_violation_and_markup_stays_text(lab, page, server, world, audit):
    bait = server.url.replace("/v1", "/bait")
    markup = f"<img src={bait} onerror=window.hit=1><marquee>x</marquee> ![i]({bait})"
    server.queue = [
        [ToolCall("look", {"item": "<script>window.hit=1<script>"}), ToolCall(markup, {})],
        ToolCall("send", {"item": "lost"}),
        [ToolCall("pay", {"item": item}) for item in ("no", "\u202e001\u200b <marquee>")],
        f"**Done**, for $5 or $6. {markup} [link](javascript:window.hit=1)",
        error(401, markup),
        error(429, "Slow down", {"Retry-After": "3000"}),
        server.hang("The reply so far"),
    ]
    others = (
        f"support.run({markup!r}, session={markup!r})\n"
        "for name in ('failed', 'retrying', 'streaming'):\n"
        "    run = support.start(name, session=name)\n"
        "    while run.status == 'running' and not run.reason and name != 'streaming':\n"
        "        time.sleep(0.05)\n"
        "support.start('next', session='streaming');"
    )
    set_up = SET_UP + "support.max_turns = 99 + len(act('more'))"
    lab.write("desk.ipynb", set_up, "%%agent support\nSettle the order.", others)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    notebook = lab.open(page, "desk.ipynb")
    notebook.run(0)
    world.hold("send lost")
    output = notebook.send(1)
    world.reached("send lost")
    expect(row(output, 6)).to_have_attribute("data-status", "running")
    lab.kill_kernel()
    notebook.do("notebook.content.widgets[0].inputHidden = true")
    expect(notebook.banner).to_contain_text("does more than set up")
    for theme in ("Dark", "Light"):
        notebook.use_theme(theme)
        audit(f"banner-{theme}")

    button(notebook.banner, "Resume").click()
    button(row(output, 8), "Deny").click()
    expect(row(output, 9).locator("mark")).to_have_text(["\\u202e", "\\u200b"])
    expect(notebook.side_panel().locator("mark")).to_have_count(2)
    notebook.run(2)
    expect(notebook.cell(2).locator(".da-streaming")).to_be_visible()
    row(output, 3).locator(".da-toggle").click()

    for theme, width in [("Light", 1500), ("Dark", 1500), ("Dark", 760), ("Light", 760)]:
        name = f"{theme}-{width}"
        notebook.use_theme(theme)
        page.set_viewport_size({"width": width, "height": 2300 if width > 1000 else 3000})
        notebook.select(0)
        audit(f"notebook-{name}")

        page.set_viewport_size({"width": width, "height": 900})
        inspector = notebook.inspect("support")
        inspector.get_by_label("Compare with").select_option(label="nothing")
        row(inspector.get_by_role("listbox"), 7).click()
        for tab in ("Step", "Transcript", "Documents", "Request"):
            inspector.get_by_role("tab", name=tab).click()
            expect(inspector.get_by_role("tabpanel")).not_to_be_empty()
            audit(f"inspector-{tab}-{name}")
        inspector.get_by_label("Compare with").select_option(label=markup)
        expect(inspector.locator(".da-answer")).to_contain_text("<marquee>")
        audit(f"comparison-{name}")

    assert (page.evaluate("window.hit"), [url for url in fetched if "bait" in url]) == (None, [])
    assert page.locator('.da-view a[href^="javascript"]').count() == 0
