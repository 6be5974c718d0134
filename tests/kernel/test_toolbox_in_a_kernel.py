"""`run_python` beside the cells of a real kernel."""

import pytest

pytestmark = pytest.mark.slow

CODER = """
%load_ext durable_agent
from durable_agent import Agent
from durable_agent.testing import ScriptedModel, ToolCall
from durable_agent.tools import list_variables, run_python

heard = []

def script(messages):
    "Runs the latest prompt that is code."
    heard.append([str(m["content"]) for m in messages])
    start = max(n for n, text in enumerate(heard[-1]) if text.startswith("# code"))
    if not any(m["role"] == "tool" for m in messages[start:]):
        return ToolCall("run_python", {"code": messages[start]["content"]})
    return "done"

coder = Agent("coder", model=ScriptedModel(script), tools=[list_variables, run_python])
"""

SHOWS = """# code
import matplotlib.pyplot as plt
from IPython.display import Markdown, clear_output
plt.plot([1, 2])
drawing.set()
assert go_on.wait(60)
plt.title("the agent's")
plt.show()
clear_output()
display(Markdown("*words*"))
print("printed")
exit()
"""


@pytest.fixture
def notebook(open_notebook):
    opened = open_notebook(set_up=False)
    opened.run("agent", CODER)
    return opened


def approved(code):
    return f"run = coder.run({code!r}, session='s')\nrun.session.approve(run.pending[0])\n"


def test_a_cell_and_the_agents_code_plot_at_once_and_neither_gets_the_others(notebook):
    notebook.run("events", "from threading import Event\ndrawing, go_on = Event(), Event()")
    started = notebook.run("start", approved(SHOWS) + "assert drawing.wait(60)")
    own = notebook.run("own", "import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1)).gca();")
    blocked = notebook.run("wait", "go_on.set()\nrun.wait(60);")
    after = notebook.run("after", "print(plt.get_fignums())")

    assert [d["text/plain"] for d in own.displays] == ["<Figure size 100x100 with 1 Axes>"]
    assert not any("image/png" in display for display in started.displays)
    assert (blocked.text, after.text) == ("", "[]\n")
    output = notebook.value("run.steps[2].output")
    assert output.startswith("[image 1]\n*words*\nprinted\n") and output.endswith("SystemExit")
    names = [line.split(":")[0] for line in notebook.value("list_variables()").splitlines()]
    assert "drawing" in names and not {"In", "Out", "exit", "get_ipython"} & set(names)


def test_after_a_kill_the_model_is_told_once_that_its_variables_may_be_gone(notebook):
    def notices():
        return sum(
            "that you made with it may be gone" in text for text in notebook.value("heard[-1]")
        )

    notebook.run("make", approved("# code\nmade = 41") + "run.wait(60);")
    assert (notebook.value("made"), notices()) == (41, 0)

    notebook.kill()
    notebook.start().run("agent")
    notebook.run("use", approved("# code\nmade + 1") + "run.wait(60);")
    assert "NameError" in notebook.value("run.steps[2].output")
    assert notebook.value("any('may be gone' in text for text in heard[0])")
    assert notices() == 1
