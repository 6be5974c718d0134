"""The ranges in pyproject.toml, compared with the versions that the tests install."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from support.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
STALE = "Run scripts/lock.py."

# From googlecolab/backend-info.
COLAB = {
    "ipykernel": "6.17.1",
    "ipython": "7.34.0",
    "anywidget": "0.9.21",
    "ipywidgets": "7.7.1",
    "jupyter-client": "7.4.9",
    "psutil": "5.9.5",
    "traitlets": "5.7.1",
}


def parse(lines):
    return [found for found in map(Requirement, lines) if found.name != PROJECT["name"]]


def locked(lock, requirement):
    """The lowest version in the lock, which may have one for each Python."""
    lines = (ROOT / "scripts" / "locks" / f"{lock}.txt").read_text().splitlines()
    pins = parse(line for line in lines if not line.startswith("#"))
    name = canonicalize_name(requirement.name)
    versions = [bound(pin, "==") for pin in pins if pin.name == name]
    assert versions, STALE
    return min(versions)


def bound(requirement, operator):
    return next((Version(s.version) for s in requirement.specifier if s.operator == operator), None)


REQUIRED = parse(PROJECT["dependencies"])
OPTIONAL = parse(line for name in EXTRAS if name not in ("dev", "test") for line in EXTRAS[name])


@pytest.mark.parametrize("requirement", REQUIRED + OPTIONAL, ids=str)
def test_upper_bound_admits_no_untested_series(requirement):
    tested, upper = locked("tested", requirement), bound(requirement, "<")
    assert tested in requirement.specifier, STALE
    if tested.major == 0:
        assert upper == Version(f"0.{tested.minor + 1}")
    elif upper:
        assert upper in (
            Version(f"{tested.major}.{tested.minor + 1}"),
            Version(f"{tested.major + 1}"),
        )


@pytest.mark.parametrize("requirement", REQUIRED, ids=str)
def test_lower_bound_is_the_version_that_is_tested(requirement):
    assert locked("lowest", requirement) == bound(requirement, ">="), STALE


def test_installing_on_colab_keeps_its_kernel_and_widgets():
    ranges = {requirement.name: requirement.specifier for requirement in REQUIRED}
    assert [name for name, version in COLAB.items() if version not in ranges[name]] == []
    assert "jupyterlab" not in ranges
