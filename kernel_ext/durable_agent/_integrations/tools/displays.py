"""Sends the displays and plots of the model's code to its own step, and never to a cell.

IPython and pyplot each have one state for the whole process, and a cell may be using it at the same
time. So the replacement functions here check a context variable, and behave as usual for all other
code.
"""

import base64
import builtins
import contextlib
import functools
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from ..._inputs.namespace import ipython
from ..._runtime import capture
from ..._tools.rich import Gallery, is_rich
from ..._tools.values import Presentation, describe
from .printout import Printout


class Output:
    """Collects everything that one call prints and displays."""

    def __init__(self) -> None:
        self.text, self._gallery = Printout(), Gallery()
        self.figures: OrderedDict[Any, Any] = OrderedDict()
        """Pyplot's open figures, as this call sees them."""

    def show(self, value: object) -> None:
        self._gallery.forget(value)
        self.text.paragraph(self._gallery.add(value) if is_rich(value) else describe(value))

    def show_figures(self) -> None:
        """Show the open figures and close them, as a notebook does at the end of a cell."""
        for manager in list(self.figures.values()):
            if not self._gallery.has(manager.canvas.figure):
                self.show(manager.canvas.figure)
        self.figures.clear()

    def presentation(self) -> Presentation:
        return Presentation(str(self.text) or "[It ran, and showed nothing]", self._gallery.items)


_current: ContextVar[Output | None] = ContextVar("durable_agent_output", default=None)
_installing = threading.Lock()


@contextlib.contextmanager
def collecting(output: Output) -> Iterator[None]:
    journal = capture.sink.get()

    def take(text: str) -> bool:
        output.text.write(text)
        return journal(text) if journal else False

    with _installing:
        capture.install()
        _install_for_ipython()
        _install_for_pyplot()
    printing, showing = capture.sink.set(take), _current.set(output)
    try:
        yield
    finally:
        _current.reset(showing)
        capture.sink.reset(printing)


def _divert(owner: object, name: str, instead: Callable[..., Any]) -> None:
    """Patch `owner.name` to call `instead(output, ...)` while a call's output is collected."""
    usual: Any = getattr(owner, name, None)
    if usual is None or getattr(usual, "diverted_in_tools", False):
        return

    @functools.wraps(usual)
    def choose(*args: Any, **kwargs: Any) -> Any:
        output = _current.get()
        return instead(output, *args, **kwargs) if output else usual(*args, **kwargs)

    choose.diverted_in_tools = True  # type: ignore[attr-defined]
    setattr(owner, name, choose)


def _ignore(*_: Any, **__: Any) -> None:
    pass


def _install_for_ipython() -> None:
    if (shell := ipython()) is None:
        # Models write for notebooks, where `display` needs no import.
        vars(builtins).setdefault("display", _display)
        return
    formatter = shell.display_formatter

    def format_value(output: Output, value: object, *args: Any, **kwargs: Any) -> Any:
        if not is_rich(value):
            return type(formatter).format(formatter, value, *args, **kwargs)
        output.show(value)
        return {}, {}

    _divert(formatter, "format", format_value)
    _divert(shell.display_pub, "publish", _publish)
    _divert(shell.display_pub, "clear_output", _ignore)
    _divert(shell, "ask_exit", lambda _: sys.exit())  # `exit()` would end the kernel


def _display(*values: object) -> None:
    for value in values:
        if output := _current.get():
            output.show(value)
        else:
            print(value)


def _publish(output: Output, data: dict[str, Any], *_: Any, **__: Any) -> None:
    if image := data.get("image/png") or data.get("image/jpeg"):
        output.show(base64.b64decode(image) if isinstance(image, str) else image)
    elif text := data.get("text/markdown") or data.get("text/plain"):
        output.text.paragraph(str(text))


class _OpenFigures:
    """Replaces pyplot's `Gcf.figs`, so that each call has its own open figures."""

    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def __get__(self, instance: object, owner: type) -> Any:
        output = _current.get()
        return output.figures if output else self._usual


def _install_for_pyplot() -> None:
    # Import pyplot now, because the code may import it and plot at once, as `frame.plot()` does.
    try:
        from matplotlib import pyplot
        from matplotlib._pylab_helpers import Gcf
    except Exception:
        return  # missing or broken: code that needs it will raise its own error
    if not isinstance(vars(Gcf)["figs"], _OpenFigures):
        Gcf.figs = _OpenFigures(Gcf.figs)  # type: ignore[assignment]
    _divert(pyplot, "new_figure_manager", _new_figure)
    _divert(pyplot, "show", lambda output, *_, **__: output.show_figures())
    _divert(pyplot, "draw_if_interactive", _ignore)


def _new_figure(output: Output, number: int, *args: Any, **kwargs: Any) -> Any:
    """Make a figure with no window, whatever the backend. This thread cannot open a window."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = kwargs.pop("FigureClass", Figure)(*args, **kwargs)
    figure.show = lambda *_, **__: (_current.get() or output).show(figure)
    return FigureCanvasAgg.new_manager(figure, number)
