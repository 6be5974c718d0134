"""What a sandbox may see and use, and the interface of the programs that enforce it."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from .._core.errors import DurableAgentError
from .._inputs.ownership import PACKAGE
from .._records.folder import place

WORKSPACE = "/workspace"
_OF_A_PREFIX = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
"""Only these parts of an installation are visible. A project may be kept in the rest of it."""
_OF_THE_SYSTEM = ("/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/localtime")
_FOR_THE_NETWORK = (
    *("/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf"),
    *("/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
)


class SandboxUnavailable(DurableAgentError):
    """Code cannot be confined on this machine."""


@dataclass(frozen=True)
class Limits:
    timeout: float
    memory_mb: int
    disk_mb: int
    processes: int
    network: bool


class View(NamedTuple):
    """The host's paths in a sandbox. Of two paths that contain a file, the longer decides."""

    visible: list[Path]
    hidden: list[Path]


class Usage(NamedTuple):
    processes: int
    memory_mb: float


class Confined(Protocol):
    """A confined command, with every process that it starts."""

    def status(self) -> int | None:
        """The exit status, or None while it runs."""

    def usage(self, limits: Limits) -> Usage:
        """It need only be exact if it is above the limits."""

    def kill(self) -> None:
        """End all its processes, and wait until they have gone."""


class Backend(Protocol):
    def __call__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        view: View,
        limits: Limits,
        pipes: tuple[int, int, int],
    ) -> Confined:
        """Start a command in an empty `WORKSPACE`, with `pipes` as its three standard streams.

        It must end when the calling thread does, even if this process is killed.
        """


def python() -> str:
    """This interpreter's path. It has `..` in it if it was started by a relative path."""
    return os.path.normpath(sys.executable)


def package_folders() -> list[str]:
    """The folders that this process imports installed packages from."""
    found = (each for each in sys.path if Path(each).name in ("site-packages", "dist-packages"))
    return [os.path.normpath(Path(each).absolute()) for each in found]


def view_of(limits: Limits, private: Sequence[Path]) -> View:
    prefixes = ["/", "/usr", "/usr/local", sys.base_prefix, sys.prefix]
    paths = [Path(os.path.normpath(prefix), part) for prefix in prefixes for part in _OF_A_PREFIX]
    paths += map(Path, [*_OF_THE_SYSTEM, *package_folders(), str(PACKAGE)])
    if limits.network:
        paths += [*map(Path, _FOR_THE_NETWORK), Path(sys.prefix, "ssl")]
    visible = {each for path in paths if path.exists() for each in (path, path.resolve())}
    visible |= {hop for hop in _hops(python()) if visible.isdisjoint(hop.parents)}
    hidden = {path.resolve() for path in (Path.home(), Path.cwd(), place().parent, *private)}
    # A private folder also shows through a visible link, such as /lib for /usr/lib.
    hidden = {
        shown / path.relative_to(shown.resolve())
        for path in hidden
        for shown in visible
        if path.is_dir() and path.is_relative_to(shown.resolve())
    }
    return View(sorted(visible - hidden), sorted(hidden))


def _hops(program: str) -> Iterator[Path]:
    """A program's path, and each path that its links lead through."""
    yield (path := Path(program))
    while path.is_symlink():
        yield (path := Path(os.path.normpath(path.parent / path.readlink())))


def environment() -> dict[str, str]:
    """The whole environment of a sandbox. Nothing is inherited."""
    return {
        "PATH": f"{Path(python()).parent}:/usr/local/bin:/usr/bin:/bin",
        "HOME": "/tmp",
        "USER": "sandbox",
        "LANG": "C.UTF-8",
        "MPLBACKEND": f"module://{__package__}.guest.plots",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",  # so that a set keeps its order after a restart
        "PYTHONUNBUFFERED": "1",
    }
