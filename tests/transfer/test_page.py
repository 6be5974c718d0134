"""The page of a timeline."""

from html.parser import HTMLParser

from PIL import Image

from durable_agent import tool

MARKUP = '</style></title></pre><script>alert(1)</script><img src="pic.png"><a href="next">'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data + "\n"


def test_page_has_every_step_with_children_and_documents(shop):
    session = shop.talk()
    shop.guarded().run("use look gold", session=session)
    shop.boss().run("use look inside", session=session)
    page = Page(session.export("talk.HTML"))
    assert page.tags.count("li") == len(session.steps) + len(session.steps[-2].child.steps)
    for words in ("did look inside", "édité", "too dear", "halfway", "Document Case", "No quota."):
        assert words in page.text
    assert "Blocked at before_tool" in page.text


def test_text_stays_text_and_nothing_is_fetched(shop):
    @tool(replay="safe")
    def look(item: str) -> dict:
        print(MARKUP)
        return {MARKUP: "\u202e"}

    agent = shop.agent(MARKUP, instructions=MARKUP, tools=[look])
    run = agent.run([f"{MARKUP}\nuse look a", Image.new("RGB", (2, 2))], session=MARKUP)
    page = Page(run.session.export("page.html"))
    assert page.text.count(MARKUP) >= 6 and "\u202e" not in page.text
    assert not {"script", "a", "link", "iframe"} & {*page.tags}
    sources = [value for name, value in page.attributes if name in ("src", "href")]
    assert [source[:15] for source in sources] == ["data:image/png;"]
    assert "url(" not in page.text and "@import" not in page.text
    assert any("default-src 'none'" in value for _, value in page.attributes)
