"""The worked analysis, run from the top with nobody there."""

import ast
import shutil
from pathlib import Path

import nbformat
import pytest

from durable_agent import Journal
from support.paths import ROOT
from support.unattended import execute, shown

pytestmark = pytest.mark.slow

ANALYSIS = ROOT / "notebooks" / "analysis.ipynb"
PROMPT, FORK, SIZES, FILE = 3, 4, 5, 6


def test_it_inspects_plots_and_forks_and_then_comes_from_the_journal(tmp_path):
    notebook = Path(shutil.copy(ANALYSIS, tmp_path))

    def calls():
        with Journal(tmp_path / "analysis.agent.duckdb") as journal:
            return journal.sql(
                "SELECT session, name, status, attempts, ended_at FROM steps "
                "WHERE kind <> 'prompt' AND NOT inherited ORDER BY session, step"
            )

    first, made = execute(notebook), calls()
    assert "**West** has the largest" in first[PROMPT]
    assert "**North** has the largest" in first[FORK]
    sizes = ast.literal_eval(first[SIZES])
    assert (sizes["yours"], sizes["second"]) == (1200, 1195) and sizes["first"] < 1195
    assert first[FILE].split()[1].startswith("West,")
    assert [call[:4] for call in made if call[1] != "scripted"] == [
        (session, "run_python", "done", 1) for session in ["first"] * 3 + ["second"] * 2
    ]
    outputs = [out for cell in nbformat.read(notebook, 4).cells for out in cell.get("outputs", ())]
    assert not any("image/png" in out.get("data", ()) for out in outputs), "a plot left its step"

    second = execute(notebook)
    assert list(calls()) == list(made)
    for answer in (SIZES, FILE):
        assert second[answer] == first[answer]
    for timeline in (PROMPT, FORK):
        assert first[timeline].endswith(second[timeline])
        assert "data:image/" in shown(notebook, "text/html")[timeline]
