"""`CrashExplorer`: a slider that shows what a crash at each moment of a recorded run would do."""

from typing import Any

from .._api.handles import Run, Session
from .._core.data import visible
from .._core.errors import InvalidInput
from .._display import html
from .._testing.crashes.moments import Moment, moments

MOST_STEPS = 12
"""The maximum number of steps in the table. Earlier steps have finished, and are left out."""
MOST_STILLS = 200
"""The maximum number of moments in the plain-text form."""


class CrashExplorer:
    """A slider that shows what would happen if the process were killed at each moment of a run.

    Pass a run, or a session for its last run. Nothing is run or stored.

    `moments` lists the moments. Each has a `name`, and three lists of sentences: `known` (what the
    journal knows), `happened` (what really happened) and `recovery` (what recovery will do).
    """

    def __init__(self, run: Run | Session) -> None:
        given = run.runs[-1] if isinstance(run, Session) and run.runs else run
        if not isinstance(given, Run):
            raise InvalidInput(
                f"CrashExplorer takes a Run, or a Session that has one, not {run!r}."
            )
        ref = given.__ref__
        history = ref.client.read(lambda: ref.client.history(ref.session))
        self.moments = list(moments(history, ref.id))
        if not self.moments:
            raise InvalidInput("That run has made no call yet, so there is nothing to explore.")

    def __repr__(self) -> str:
        shown = self.moments[:MOST_STILLS]
        return "\n".join(visible(f"Killed {m.name}: {' '.join(m.recovery)}") for m in shown)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        import ipywidgets

        slider = ipywidgets.IntSlider(
            min=1,
            max=len(self.moments),
            description="Moment of death",
            style={"description_width": "initial"},
            layout={"width": "95%"},
        )
        view = ipywidgets.HTML(as_html(self.moments[0]))
        slider.observe(
            lambda to: setattr(view, "value", as_html(self.moments[to.new - 1])), "value"
        )
        box = ipywidgets.VBox([slider, view])
        # Build the reference by hand, because ipywidgets 7 has no `_repr_mimebundle_`.
        reference = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
        return {"application/vnd.jupyter.widget-view+json": reference, "text/plain": repr(self)}


def as_html(moment: Moment) -> str:
    steps = [*zip(moment.known, moment.happened, strict=True)][-MOST_STEPS:]
    return html.render("crash_explorer.html", moment=moment, steps=steps)
