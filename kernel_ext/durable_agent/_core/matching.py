"""Decides whether a request is new, a repeat of a stored request, or an edit of one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from .catalog import Request
from .cell_order import Page
from .data import digest
from .events import Origin


@dataclass(frozen=True)
class Cell:
    """One execution of a notebook cell."""

    execution: int
    id: str | None
    source: str
    in_order: bool = False
    """Whether the front end sends no cell ids, but runs the notebook from the top."""
    saved: Mapping[str, str] = field(default_factory=dict)
    """The sources of the saved notebook's cells, by id."""
    ordinal: int = 0
    setting_up: bool = False
    """Whether the cell is being run only to restore runs, so that no new run is wanted."""
    on_page: bool = False
    """Whether the prompt's position in the conversation follows the position of the cell."""
    live: Mapping[str, str] | None = None
    """The cells on screen, if the extension has sent them."""
    executions: Mapping[str, int] = field(default_factory=dict)
    """Each cell's latest execution in this kernel, by cell id."""

    @cached_property
    def page(self) -> Page:
        is_live = self.live is not None and self.id in self.live
        return Page(self.live or {}, is_live=True) if is_live else Page(self.saved)

    @cached_property
    def origin(self) -> Origin:
        ids = list(self.saved)
        return Origin(
            cell=self.id,
            source=digest(self.source.strip()),
            ordinal=self.ordinal,
            place=ids.index(self.id) if self.id in ids else None,
            anchor=ids[0] if ids else None,
            on_page=self.on_page,
        )


@dataclass(frozen=True)
class Script:
    """A program with no cells."""

    origin: Origin = field(default_factory=Origin)


@dataclass(frozen=True)
class Click:
    """A button or a callback. It never runs twice by accident, so it matches nothing."""

    origin: Origin = field(default_factory=Origin)


RequestSource: TypeAlias = Cell | Script | Click


@dataclass
class RequestMatcher:
    """Matches requests to stored ones, and tracks which cell or script has taken each."""

    taken: dict[str, RequestSource] = field(default_factory=dict)
    given: dict[tuple[str, str], int | None] = field(default_factory=dict)
    """The execution that last got each run, by session and run. It is None for a script."""
    left_behind: Collection[str] | None = None
    """The requests that a script may take. They are computed at its first request."""
    home: str | None = None
    """In a shared journal, only the requests of this notebook or script are matched."""
    original: str | None = None
    """The notebook that this one is a copy of. Its requests are matched too."""

    def is_at_home(self, request: Request) -> bool:
        return self.home is None or request.home in (None, self.home, self.original)

    def pick(
        self,
        requester: RequestSource,
        candidates: Sequence[Request],
        text: str | None = None,
        stalled: Callable[[Request], bool] = lambda request: False,
    ) -> Request | None:
        """Choose among stored requests that ask for the same thing, given earliest first."""
        if isinstance(requester, Click):
            return None
        candidates = [*filter(self.is_at_home, candidates)]
        if isinstance(requester, Script):
            pool = self.left_behind or ()
            return next((r for r in candidates if r.id in pool and r.id not in self.taken), None)

        free = [r for r in candidates if self._is_free(r, requester, stalled)]
        own = (r for r in free if r.id in self.taken or self._made_by(r, requester))
        unsure = (r for r in free if requester.in_order and requester.id in (None, r.origin.cell))
        others = (r for r in free if not _is_kept(r, requester, text))
        return next(own, None) or next(unsure, None) or next(others, None)

    def edited(self, cell: Cell, requests: Sequence[Request]) -> Request | None:
        """The request that a `%%agent` prompt with no match is an edit of, if any."""
        requests = [*filter(self.is_at_home, requests)]
        if cell.in_order:
            passed = [index for index, r in enumerate(requests) if not self._is_free(r, cell)]
            following = requests[passed[-1] + 1 :] if passed else requests
            return next((request for request in following if not request.origin.outside), None)
        for request in reversed(requests):
            if self.is_own(request, cell) and request.origin.ordinal == cell.ordinal:
                return None if self._has_moved(request, cell, requests) else request
        return None

    def misplaced(self, cell: Cell, earlier: Sequence[Request]) -> Request | None:
        """The first earlier request whose cell is no longer above `cell`, in the same order."""
        page, last = cell.page, -1
        here = page.place_of(cell.origin)
        for request in earlier:
            origin, holder = request.origin, self.taken.get(request.id)
            taken_by = holder.execution if isinstance(holder, Cell) else None
            if not (origin.on_page and self.is_at_home(request)) or taken_by == cell.execution:
                continue
            place = page.place_of(origin)
            is_above = place is not None and here is not None and last <= place < here
            if cell.in_order:
                if taken_by is None and not is_above:
                    return request
                continue
            is_edited = place is not None and not page.is_unchanged(origin)
            has_left = is_edited and cell.executions.get(origin.cell or "", 0) > (taken_by or 0)
            if page.has_lost(origin) or has_left or not (is_above or None in (place, here)):
                return request
            if place is not None:
                last = place
        return None

    def has_given(self, requester: RequestSource, place: tuple[str, str]) -> bool:
        return place in self.given and self.given[place] == getattr(requester, "execution", None)

    def may_share(self, requester: RequestSource, request: Request) -> bool:
        """Whether the requester may take a run of this request that it has not been given yet."""
        holder = self.taken.get(request.id)
        is_same = getattr(holder, "execution", None) == getattr(requester, "execution", None)
        if holder is not None and is_same:
            return not isinstance(requester, Click) and (
                isinstance(requester, Cell) or request.id in (self.left_behind or ())
            )
        return self.pick(requester, [request]) is request

    def is_own(self, request: Request, cell: Cell) -> bool:
        """Whether an earlier execution of this cell made the request."""
        is_free = self.is_at_home(request) and self._is_free(request, cell)
        return is_free and (cell.in_order or self._made_by(request, cell))

    def _is_free(
        self, request: Request, cell: Cell, stalled: Callable[[Request], bool] = lambda _: False
    ) -> bool:
        holder = self.taken.get(request.id)
        if not isinstance(holder, Cell):
            return True
        if holder.execution == cell.execution:
            return False
        if cell.id is not None:
            return holder.id == cell.id
        # Without ids, equal source counts as another cell, unless it retries a stalled request.
        return holder.source == cell.source and stalled(request)

    @staticmethod
    def _made_by(request: Request, cell: Cell) -> bool:
        was, now = request.origin, cell.origin
        if cell.in_order or cell.id is None:
            return False
        # Where an editor has replaced every id, the cell in the same place is the same cell.
        renumbered = was.cell not in cell.saved and was.anchor not in cell.saved
        return was.cell == now.cell or (renumbered and was.place == now.place is not None)

    @staticmethod
    def _has_moved(request: Request, cell: Cell, requests: Sequence[Request]) -> bool:
        """Whether the request's cell was moved, and not edited.

        Where cell ids are positions, inserting a cell shifts the ids, which looks like an edit.
        """
        saved = [digest(source.strip()) for source in cell.saved.values()]
        source = request.origin.source
        made = sum(other.origin.source == source for other in requests)
        changed = source != cell.origin.source
        return changed and cell.origin.source in saved and saved.count(source or "") >= made


def _is_kept(request: Request, cell: Cell, text: str | None) -> bool:
    """Whether the cell that made the request is still in the saved notebook, with that request."""
    was, sources = request.origin, list(cell.saved.values())
    source = cell.saved.get(was.cell or "")
    renumbered = source is None and was.anchor not in cell.saved
    if renumbered and was.place in range(len(sources)) and was.place != cell.origin.place:
        source = sources[was.place or 0]
    if source is None:
        return False
    return digest(source.strip()) == request.origin.source or bool(text and text in source)
