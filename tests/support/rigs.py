"""Finds the rigs in tests/harnesses/rigs. Run as a module, it installs all their programs."""

import importlib
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "harnesses" / "rigs"
NAMES = sorted(p.stem for p in FOLDER.glob("*.py") if re.search(rb"(?m)^CLASS\b", p.read_bytes()))


def load(name):
    return importlib.import_module(f"harnesses.rigs.{name}")


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        installs = {name: pool.submit(load(name).install) for name in NAMES}
    for name, install in installs.items():
        if error := install.exception():
            print(f"Installing {name} failed, and its test will try again: {error!r}")
