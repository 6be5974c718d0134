import pytest

from support import warm
from support.command import COMMAND
from support.notebook import Notebook
from support.world import AGENT, TOOLS


@pytest.fixture
def open_notebook(tmp_path):
    opened = []

    def open_one(ids="kept", name="desk.ipynb", set_up=True, **variables):
        notebook = Notebook(tmp_path / name, ids)
        opened.append(notebook)
        if set_up:
            notebook.cells = {"tools": "%load_ext durable_agent\n" + TOOLS, "agent": AGENT}
        notebook.start(**variables).run_all()
        return notebook

    yield open_one
    for notebook in opened:
        notebook.close()


@pytest.fixture
def notebook(open_notebook):
    return open_notebook()


@pytest.fixture(params=["kept", "changed", "missing"])
def any_notebook(open_notebook, request):
    """Once for each thing that can become of cell ids."""
    return open_notebook(request.param)


@pytest.fixture
def background(tmp_path):
    """Starts a command, and gives it a `printed()`."""
    started = []

    def start(*arguments):
        log = tmp_path / f"printed-{len(started)}"
        with log.open("w") as file:
            process = warm.Warm([*COMMAND, *arguments], stdout=file, stderr=file)
        process.printed = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        process.terminate()
        process.wait()
