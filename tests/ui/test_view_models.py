"""The TypeScript types are generated from the view models."""

import runpy

import pytest

from support.paths import ROOT

pytestmark = pytest.mark.quick


def test_typescript_types_are_current():
    script = runpy.run_path(str(ROOT / "scripts/export_types.py"))
    assert script["typescript"]() == script["PATH"].read_text("utf-8"), (
        "Run scripts/export_types.py."
    )
