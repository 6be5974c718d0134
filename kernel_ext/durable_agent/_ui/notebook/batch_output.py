"""Shows a batch under its cell: a progress bar, which is saved, and controls if a user is there."""

import contextlib
import secrets
import time
from collections.abc import Callable
from typing import Any

from IPython.display import display, update_display

from ..._api.batch import Batch
from ..._client import BatchProgress, Notice, client_for
from ..._core.data import shorten, visible
from ..._core.errors import DurableAgentError
from ..._display import html
from .cells import Execution
from .output_identity import metadata_for, output_id
from .redrawing import painter

EVERY = 0.5
MOST_LISTED = 500


class BatchOutput:
    def __init__(self, batch: Batch, notices: list[Notice], execution: Execution) -> None:
        self.cell_id = execution.cell_id
        self._batch, self._notes = batch, [notice.text for notice in notices]
        self._id = secrets.token_hex(8)
        self._closed = self._stale = False
        self._delay = EVERY
        self._controls: _Controls | None = None
        client = client_for(batch.__ref__.path)
        self._metadata = metadata_for(client, batch.__ref__.order.agent)
        with painter.lock:
            self._shown = self._bundle()
            display(self._shown, raw=True, metadata=self._metadata, display_id=self._id)
            if not execution.unattended and len(batch):
                model_id = output_id(execution, batch.name) if self.cell_id else None
                self._controls = _Controls(batch, model_id)
                self._controls.update(batch.__ref__.progress())
                display(self._controls.box, exclude=["text/plain"])
        self._stop_watching = client.watch(None, self._changed)
        self._changed()

    def _changed(self) -> None:
        self._stale = True
        painter.request(self.paint, self._delay)

    def _bundle(self) -> dict[str, str]:
        progress = self._batch.__ref__.progress()
        notes = [*self._notes, *filter(None, [progress.why_paused])]
        if self._controls:
            self._controls.update(progress)
        text = "\n".join([progress.text, *map(visible, notes)])
        bar = html.render("batch.html", progress=progress, notes=notes)
        return {"text/plain": text, "text/html": bar}

    def paint(self) -> None:
        if self._closed:
            return
        began = time.monotonic()
        self._stale = False
        with contextlib.suppress(DurableAgentError):
            if (bundle := self._bundle()) != self._shown:
                self._shown = bundle
                update_display(bundle, raw=True, metadata=self._metadata, display_id=self._id)
        self._delay = max(EVERY, 20 * (time.monotonic() - began))

    def catch_up(self) -> None:
        if self._stale:
            painter.request(self.paint)

    def close(self, *, gone: bool) -> None:
        self._closed = True
        self._stop_watching()
        if self._controls and gone:
            self._controls.close()


class _Controls:
    def __init__(self, batch: Batch, model_id: str | None) -> None:
        import ipywidgets as w

        self._batch = batch
        self._statuses: list[str] = []
        self._at_rest = False
        actions: dict[str, Callable[[], object]] = {
            "Pause": batch.pause,
            "Resume": batch.resume,
            "Retry failed": batch.retry_failed,
            "Cancel": batch.cancel,
        }
        fit = {"layout": {"width": "auto"}}
        self._buttons = {label: w.Button(description=label, **fit) for label in actions}
        for label, button in self._buttons.items():
            button.on_click(lambda _, act=actions[label]: self._attempt(act))
        self._find = w.Text(placeholder="Find by status or text", layout={"width": "13em"})
        self._items = w.Dropdown(description="Open", layout={"width": "24em", "max_width": "100%"})
        self._problem = w.Label()
        self._opened = w.Box()
        self._listing = False
        self._opened.layout.display = "block"
        self._find.observe(lambda _: self._list(), "value")
        self._items.observe(lambda _: None if self._listing else self._attempt(self._open), "value")
        row = w.HBox([*self._buttons.values(), self._items, self._find])
        row.layout.flex_flow = "row wrap"
        self.box = w.VBox([row, self._problem, self._opened], model_id=model_id)
        self._problem.layout.display = "none"

    def _attempt(self, action: Callable[[], object]) -> None:
        self._problem.value = ""
        try:
            action()
        except DurableAgentError as error:
            self._problem.value = str(error)
        self._problem.layout.display = None if self._problem.value else "none"

    def update(self, progress: BatchProgress) -> None:
        counts, before = progress.counts.keys(), self._statuses
        going = {"running", "queued", "waiting"}
        wanted = {"Pause": going, "Resume": {"paused"}, "Retry failed": {"failed"}}
        for label, button in self._buttons.items():
            button.disabled = not counts & wanted.get(label, {*going, "paused"})
        self._statuses = progress.statuses
        was_at_rest = self._at_rest
        self._at_rest = not counts & {"running", "queued"}
        # Do not refresh the list while items run: if it is open, it would move under the pointer.
        if not before or (before != self._statuses and (self._at_rest or was_at_rest)):
            self._list()

    def _list(self) -> None:
        with painter.lock:
            needle, chosen = self._find.value.strip().lower(), self._items.value
            found: list[tuple[str, int | None]] = [("an item's timeline…", None)]
            for place, item in enumerate(self._batch.__ref__.order.items):
                status = self._statuses[place]
                text = visible(f"{item.label or place}: {shorten(item.text, 60)}")
                matches = needle in f"{status} {item.label} {item.text}".lower()
                if place == chosen or (matches and len(found) <= MOST_LISTED):
                    found.append((f"{text} ({status})" if self._at_rest else text, place))
            self._listing = True
            self._items.options, self._items.value = found, chosen
            self._listing = False

    def _open(self) -> None:
        from .widget import Timeline

        place: Any = self._items.value
        before = self._opened.children
        self._opened.children = [] if place is None else [Timeline(self._batch.runs[place])]
        for timeline in before:
            timeline.close()

    def close(self) -> None:
        for widget in (*self._opened.children, *self._buttons.values(), self._items, self.box):
            widget.close()
