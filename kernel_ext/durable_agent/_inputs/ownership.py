"""Distinguishes the user's own code and files from installed packages."""

import functools
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

PACKAGE = Path(__file__).resolve().parent.parent
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()

_INSTALLED = (PACKAGE, STANDARD_LIBRARY, Path(site.getusersitepackages()).resolve())


class Project:
    """The project's folder. Paths are relative to it, so a copied project has the same hashes."""

    folder = (
        Path(getattr(sys.modules.get("__main__"), "__file__", None) or "script").absolute().parent
    )


def portable(path: PurePath) -> str:
    for base, prefix in ((Project.folder, "./"), (Path.home(), "~/")):
        if path.is_relative_to(base):
            return prefix + path.relative_to(base).as_posix()
    return path.as_posix()


def located(text: str) -> Path:
    """The inverse of `portable`. Any other relative path is in the working folder."""
    return Project.folder / text if text.startswith("./") else Path(text).expanduser()


@functools.lru_cache(maxsize=4096)
def is_installed(file: str) -> bool:
    path = Path(os.path.realpath(file))
    is_in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_in_packages or any(path.is_relative_to(folder) for folder in _INSTALLED)


def is_users_namespace(names: Mapping[str, Any]) -> bool:
    """Whether `names`, the globals of a module, belong to the user's own code."""
    name = names.get("__name__")
    if name in ("__main__", None):
        return True
    if file := names.get("__file__") or next(iter(names.get("__path__") or ()), None):
        return not is_installed(str(file))
    package = str(name).partition(".")[0]
    if package in sys.stdlib_module_names or names.get("__spec__"):
        return False
    parent = sys.modules.get(package) if package != name else None
    return parent is None or is_users_namespace(vars(parent))
