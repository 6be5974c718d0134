"""The sandbox's backend for matplotlib: `plt.show()` adds the open figures to the call's result."""

from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        pass  # every figure is shown at the end of the call

    @classmethod
    def pyplot_show(cls, *, block: Any = None) -> None:
        from IPython.core.getipython import get_ipython

        shell: Any = get_ipython()
        if hasattr(shell, "show_figures"):  # a program that the code has started has no shell
            shell.show_figures()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
