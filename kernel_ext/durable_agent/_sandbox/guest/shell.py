"""The sandbox's IPython shell. Text goes to standard output, and tables and plots are collected."""

import base64
import contextlib
import hashlib
import sys
import traceback
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

_PLAIN = (bool, int, float, str, type(None))


class _Compiler(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        """A name that is the same in every process, so that equal errors give equal results."""
        return f"<code {hashlib.sha256(raw_code.encode(errors='replace')).hexdigest()[:6]}>"

    def format_code_name(self, name: str) -> None:
        return None


class _Formatter(DisplayFormatter):
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> Any:
        if Shell.instance().show_if_rich(obj):
            return {}, {}
        return super().format(obj, ["text/plain", "text/markdown"])  # type: ignore[no-untyped-call]


class _Publisher(DisplayPublisher):
    def publish(self, data: Any, *args: Any, **kwargs: Any) -> None:
        if image := data.get("image/png") or data.get("image/jpeg"):
            Shell.instance().show_if_rich(base64.b64decode(image) if type(image) is str else image)
        elif text := data.get("text/markdown") or data.get("text/plain"):
            print(text)

    def clear_output(self, wait: bool = False) -> None:
        pass


class _LastValue(DisplayHook):
    """Shows a cell's last value. It is not kept as `_` or in `Out`, which no snapshot has."""

    def __call__(self, result: object = None) -> None:
        shell: Any = Shell.instance()
        if result is not None and not shell.is_quiet:
            shell.display_pub.publish(shell.display_formatter.format(result)[0])


class Shell(InteractiveShell):
    def __init__(self) -> None:
        config = Config({"HistoryManager": {"enabled": False}})
        super().__init__(  # type: ignore[no-untyped-call]
            config=config,
            compiler_class=_Compiler,
            display_pub_class=_Publisher,
            displayhook_class=_LastValue,
        )
        self.is_quiet = False
        self._gallery: Any = None

    def init_display_formatter(self) -> None:
        self.display_formatter = _Formatter(parent=self)

    def init_virtualenv(self) -> None:
        pass

    def execute(self, code: str) -> list[dict[str, Any]]:
        """Run a cell, and return its tables and images."""
        self._gallery, self.is_quiet = None, code.rstrip().endswith(";")
        self.run_cell(code)  # type: ignore[no-untyped-call]
        try:
            self.show_figures()
        except Exception:
            self.showtraceback()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        items: list[dict[str, Any]] = self._gallery.items if self._gallery else []
        return items

    def show_if_rich(self, value: object, *, once: bool = False) -> bool:
        if type(value) in _PLAIN:
            return False
        from ..._tools.rich import Gallery, is_rich

        if not is_rich(value):
            return False
        self._gallery = gallery = self._gallery or Gallery()
        if not (once and gallery.has(value)):
            gallery.forget(value)
            print(gallery.add(value))
        return True

    def show_figures(self) -> None:
        """Show the open figures and close them, as a notebook does at the end of a cell."""
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            figures = [*map(pyplot.figure, pyplot.get_fignums())]
            pyplot.close("all")
            for figure in figures:
                self.show_if_rich(figure, once=True)

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        kind, error, frames = exc_tuple or sys.exc_info()
        while frames and not frames.tb_frame.f_code.co_filename.startswith("<code "):
            frames = frames.tb_next
        traceback.print_exception(kind, error, frames)

    def showsyntaxerror(self, *args: Any, **kwargs: Any) -> None:
        self.showtraceback()

    def system(self, command: str) -> None:
        self.system_raw(command)  # type: ignore[no-untyped-call]

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        return None, "inline"

    def ask_exit(self) -> None:
        print("[The sandbox stays open]")
