"""One request, one run: what a prompt does, given the runs that the journal already has."""

from dataclasses import replace

from .._core import events as e
from .._core.catalog import Request, SessionEntry
from .._core.data import digest, shorten
from .._core.errors import InvalidInput
from .._core.matching import Asker, Cell, Script
from .._core.plan import MAX_DEPTH
from .._core.state import Line, Run
from . import children, commands, endings, lines
from .delegation import request_digest
from .engine import Engine
from .standing import missing_code
from .tickets import Notice, Prompt, Ticket
from .wake_ups import is_handed


def submit(engine: Engine, prompt: Prompt) -> Ticket:
    return _Submission(engine, prompt).submit()


def run_again(engine: Engine, prompt: Prompt, line: Line, found: Run) -> Ticket:
    """The Run again button. A second click finds the run that the first one made."""
    request = engine.ledger.catalog.requests[found.request]
    newest = engine.locate(*request.results[-1])
    fresh = newest[1].id == found.id
    asked = replace(prompt, fresh=fresh, request_id=request.request_id, items=found.attached or ())
    submission = _Submission(engine, asked, request.origin)
    return submission.take(*((line, found) if fresh else newest))


def enqueue(engine: Engine, name: str, agent: str, text: str) -> tuple[Line, Run]:
    """A prompt from outside, for an agent that need not be defined here."""
    entry, run = engine.ledger.catalog.names.get(name), lines.new_id()
    line = engine.ledger.line(entry.id) if entry else lines.create(engine, name, for_run=False)
    lines.clear_the_way(engine, line)
    origin, before = e.Origin(outside=True), next(reversed(line.runs.values()), None)
    engine.ledger.write(
        line.id,
        e.RunRequested(
            run=run, request=run, agent=agent, prompt=text, digest=digest(text), origin=origin
        ),
    )
    new = line.runs[run]
    if engine.ledger.server is None:
        commands.go_on(engine, line)
    elif missing_code(engine, line, new) or (before and is_handed(engine.ledger, line, before)):
        engine.custody.hand_over(line, new)
    else:
        engine.scheduler.drive(line.id, new)
    return line, new


def claim(engine: Engine, asker: Asker, request: Request) -> None:
    """Note that a stored request has been asked for again, and by whom."""
    if isinstance(asker, Cell | Script):
        engine.claims.taken[request.id] = asker
    moved = isinstance(asker, Cell) and asker.id is not None and asker.origin != request.origin
    if moved or isinstance(asker, Script):
        origin = asker.origin if moved else request.origin
        engine.ledger.write(e.JOURNAL_STREAM, e.RequestTaken(request=request.id, origin=origin))


def open_claims(engine: Engine, asker: Asker) -> None:
    if isinstance(asker, Script) and engine.claims.left_behind is None:
        ledger = engine.ledger
        engine.claims.left_behind = set(ledger.catalog.left_behind(ledger.fate, ledger.home))


class _Submission:
    def __init__(self, engine: Engine, prompt: Prompt, origin: e.Origin | None = None) -> None:
        self.engine, self.prompt = engine, prompt
        self.ledger, self.catalog = engine.ledger, engine.ledger.catalog
        self.origin = origin or prompt.asker.origin
        self.digest = request_digest(prompt.agent._kind, prompt.text, prompt.items)
        self.fingerprint = prompt.agent._definition().spec.fingerprint
        self.ticket = Ticket(prompt)
        log = self.ledger.log
        if log.notice:
            self.ticket.notices.append(Notice(log.notice, "warning"))
            log.notice = None

    def submit(self) -> Ticket:
        prompt = self.prompt
        open_claims(self.engine, prompt.asker)
        line = self._conversation()
        if prompt.owner:
            self._check_owner(prompt.owner, line)
        if prompt.request_id is not None:
            found = self._by_request_id(prompt.request_id, line)
        else:
            found = self._by_text(line) if line else self._alone() if prompt.alone else None
        if isinstance(prompt.asker, Cell) and prompt.asker.setting_up:
            return self._look_at(found)
        if found is None and line and prompt.rewinds and isinstance(prompt.asker, Cell):
            runs = self._runs(line)
            requests = [self.catalog.requests[request] for request in runs]
            edited = self.engine.claims.edited(prompt.asker, requests)
            if edited and self._may_rewind(line, runs[edited.id]):
                found = self._edit_back(line, runs[edited.id])
                if found is None:
                    line = self._rewind(line, runs[edited.id], "The prompt was edited")
        return self.take(*found) if found else self._new(line)

    def _check_owner(self, owner: tuple[str, int], line: Line | None) -> None:
        home = self.ledger.line(owner[0])
        above = [home, *(place.line for place in children.owners(self.ledger, home))]
        if home.step(owner[1]).outcome:
            raise InvalidInput("The call that sent this prompt has been given up.")
        if len(above) > MAX_DEPTH:
            raise InvalidInput(f"Agents and workflows go at most {MAX_DEPTH} deep.")
        if any(line is each for each in above):
            raise InvalidInput("That session is waiting for this very call. Use another.")

    # Finding a stored run.

    def _conversation(self) -> Line | None:
        if self.prompt.session_id is not None:
            line = self.ledger.line(self.prompt.session_id)
            commands.require_live(self.engine, line)
            return line
        return lines.called(self.engine, self.prompt.session_name or "")

    @staticmethod
    def _runs(line: Line) -> dict[str, Run]:
        """The latest run of each request on a line."""
        return {
            run.request: run
            for run in line.runs.values()
            if not run.borrowed and not (run.ended and run.ended.withdrawn)
        }

    def _by_request_id(self, request_id: str, line: Line | None) -> tuple[Line, Run] | None:
        request = self.catalog.named.get((f"agent:{self.prompt.agent.name}", request_id))
        results = self.catalog.visible(request) if request else []
        if request is None or not results:
            return None
        home, run = self.engine.locate(*results[-1])
        if request.digest != self.digest:
            raise InvalidInput(
                f"request_id {request_id!r} already names a run with another prompt: "
                f"{shorten(run.prompt)!r}. Nothing was written. Give this prompt an id of its own."
            )
        inherited = self._runs(line).get(request.id) if line else None
        return (line, inherited) if line and inherited else (home, run)

    def _asks_the_same(self, run: Run) -> bool:
        request = self.catalog.requests[run.request]
        same = (run.agent, request.digest) == (self.prompt.agent.name, self.digest)
        return same and request.request_id is None

    def _by_text(self, line: Line) -> tuple[Line, Run] | None:
        runs = self._runs(line)
        alike = [self.catalog.requests[r.request] for r in runs.values() if self._asks_the_same(r)]
        request = self.engine.claims.pick(
            self.prompt.asker, alike, self.prompt.text, lambda r: _is_stalled(runs[r.id])
        )
        return (line, runs[request.id]) if request else None

    def _alone(self) -> tuple[Line, Run] | None:
        alike = self.catalog.alike.get((f"agent:{self.prompt.agent.name}", self.digest), [])
        request = self.engine.claims.pick(
            self.prompt.asker,
            [request for request in alike if self.catalog.visible(request)],
            self.prompt.text,
            lambda r: _is_stalled(self.engine.locate(*self.catalog.visible(r)[-1])[1]),
        )
        if request is None:
            return None
        *earlier, latest = [self.engine.locate(*r) for r in self.catalog.visible(request)]
        if self._is_stale(latest[1]):
            # The agent has been changed back, perhaps, to one that has answered this before.
            done = (r for r in reversed(earlier) if r[1].status == "done")
            return next((r for r in done if not self._is_stale(r[1])), latest)
        return latest

    def _is_stale(self, run: Run) -> bool:
        answered = self.catalog.holds.fingerprint(run.id, run.answered_with)
        return answered not in (None, self.fingerprint)

    # Edits.

    def _may_rewind(self, line: Line, run: Run) -> bool:
        """Not past what another notebook has sent."""
        runs = list(line.runs.values())
        later = (self.catalog.requests[other.request] for other in runs[runs.index(run) :])
        if all(r.origin.outside or self.engine.claims.is_at_home(r) for r in later):
            return True
        text = "Another notebook has added to this conversation since, so this goes at its end."
        self.ticket.notices += [Notice(text, "warning")] * (not self.ticket.notices)
        return False

    def _edit_back(self, line: Line, edited: Run) -> tuple[Line, Run] | None:
        """Return to an old line that had this prompt at this point."""
        entry = self.ledger.entry(line.id)
        ids = [run.id for run in self._runs(line).values()]
        before = ids[: ids.index(edited.id)]
        for old in reversed(self.catalog.old_lines.values()):
            if (old.old_line_of, old.created.family) != (entry.name, entry.created.family):
                continue
            other = self.ledger.line(old.id)
            runs = list(self._runs(other).values())
            if [run.id for run in runs[: len(before)]] == before and len(runs) > len(before):
                run = runs[len(before)]
                if self._asks_the_same(run):
                    self._swap(entry, old)
                    kept = edited.steps[0].number - 1 if edited.steps else len(line.steps)
                    self._left(line, other, kept, "The conversation is back on an earlier line.")
                    return other, run
        return None

    def _swap(self, current: SessionEntry, old: SessionEntry) -> None:
        name = current.name
        lines.retire(self.engine, current)
        self.ledger.write(old.id, e.SessionRenamed(name=name))

    def _rewind(self, line: Line, run: Run, why: str) -> Line:
        """Give the conversation as it was just before this run."""
        runs = list(line.runs.values())
        later = runs[runs.index(run) :]
        first = next((other.steps[0] for other in later if other.steps), None)
        if first is None:
            # None of these has begun, so there is nothing to keep.
            reason = "It was withdrawn before its turn, because a prompt was edited."
            for other in later:
                ended = e.RunEnded(run=other.id, status="cancelled", reason=reason, withdrawn=True)
                endings.finish(self.engine, line, other, ended, reason)
            if len(later) > 1:
                text = "The prompts queued after this one were withdrawn. Run their cells again."
                self.ticket.notices.append(Notice(text, "warning"))
            return line
        new = lines.rewind(self.engine, self.ledger.entry(line.id), first.planned_seq - 1)
        self._left(line, new, first.number - 1, f"{why}, so the conversation goes on from here.")
        return new

    def _left(self, old: Line, new: Line, kept_steps: int, what: str) -> None:
        text, effects = lines.describe_old_line(self.engine, old, kept_steps)
        self.ticket.notices.append(Notice(f"{what} {text}", "warning" if effects else "info"))
        for request in self._runs(old).keys() - self._runs(new).keys():
            self.engine.claims.taken.pop(request, None)

    # Going on.

    def take(self, line: Line, run: Run) -> Ticket:
        self.catalog.require_here(line.id)
        prompt, request = self.prompt, self.catalog.requests[run.request]
        if run.flow and run.ended and run.ended.resumable and prompt.fresh:
            lines.clear_the_way(self.engine, line)  # going on might only replay its failure
        passed_by = run.over and run.status == "failed" and not run.rollback
        passed_by |= bool(prompt.owner and run.owner and run.status == "cancelled")
        if passed_by and prompt.rewinds and run.failed_seq and self._may_rewind(line, run):
            line = self._back_to_failure(line, run, run.failed_seq)
            run = line.runs[run.id]
        elif run.over:
            anew = self._is_stale(run) and prompt.alone and request.request_id is None
            if prompt.fresh or anew or passed_by:
                return self._again(line, run, request, changed=anew and not prompt.fresh)

        claim(self.engine, prompt.asker, request)
        self.ticket.from_journal = run.status == "done"
        self.ticket.stale = self._is_stale(run)
        if self.ticket.stale:
            text = (
                f"The {run.kind} has changed since it gave this answer. Run again, or pass fresh."
            )
            self.ticket.notices.append(Notice(text, "warning"))
        taken_over = not (run.over or self.engine.scheduler.goes_on(line))
        if taken_over and (change := commands.what_has_changed(run, prompt.agent._definition())):
            self.ticket.notices.append(Notice(change, "warning"))
        if _is_stalled(run) and not self.ledger.entry(line.id).old_line_of:
            for child in children.descendants(self.ledger, run):
                if _is_stalled(child.run):
                    self.ledger.write(child.line.id, e.RunResumed(run=child.run.id))
            self.ledger.write(line.id, e.RunResumed(run=run.id))
        return self._hand_over(line, run)

    def _look_at(self, found: tuple[Line, Run] | None) -> Ticket:
        """A set-up cell gets its run as it stands, and no pause is lifted for it."""
        if found is None:
            raise InvalidInput(
                f"A set-up cell sent a new prompt, {shorten(self.prompt.text, 40)!r}, and no new "
                "run starts during set-up. Nothing was sent. Move the prompt to a cell of its own."
            )
        line, run = found
        claim(self.engine, self.prompt.asker, self.catalog.requests[run.request])
        if not run.over:
            self.engine.scheduler.bind(line.id, run.id, self.prompt.agent, self.prompt.execution)
            commands.resume_by_itself(self.engine, line.id)
        return Ticket(self.prompt, line.id, run.id, from_journal=run.status == "done")

    def _back_to_failure(self, line: Line, run: Run, seq: int) -> Line:
        new = lines.rewind(self.engine, self.ledger.entry(line.id), seq)
        self.ledger.write(new.id, e.RunPaused(run=run.id, cause="edit", reason="It had failed."))
        self._left(line, new, len(new.steps), "The conversation goes on from where this failed.")
        return new

    def _again(self, line: Line, run: Run, request: Request, *, changed: bool) -> Ticket:
        if self.prompt.alone:
            why = f"The {run.kind} has changed, so this" if changed else "This"
            kept = f"{why} is a new run. The old one is kept as {self.ledger.entry(line.id).name}."
            self.ticket.notices.append(Notice(kept))
            return self._new(None, request)
        commands.require_live(self.engine, line)
        if self.prompt.rewinds and self._may_rewind(line, run):
            line = self._rewind(line, run, "The prompt is being run again")
        return self._new(line, request)

    def _new(self, line: Line | None, request: Request | None = None) -> Ticket:
        prompt = self.prompt
        if line is None and prompt.owner and prompt.alone:
            session = lines.new_id()
            children.create_session(self.ledger, session, prompt.owner, prompt.agent.name)
            line = self.ledger.line(session)
        elif line is None:
            name = prompt.session_name or lines.free_name(self.engine, f"{prompt.agent.name}-")
            line = lines.create(self.engine, name, for_run=prompt.alone)
        for left in lines.clear_the_way(self.engine, line):
            text = f"The unfinished run of {shorten(left.prompt, 40)!r} was cancelled first."
            self.ticket.notices.append(Notice(text))
        run = lines.new_id()
        requested = e.RunRequested(
            run=run,
            request=request.id if request else run,
            agent=prompt.agent.name,
            prompt=prompt.text,
            digest=self.digest,
            alone=prompt.alone,
            request_id=prompt.request_id,
            origin=e.Origin(outside=True) if prompt.owner else self.origin,
            workflow=prompt.agent._kind == "workflow",
            owner=prompt.owner,
        )
        self.ledger.write(line.id, requested)
        if prompt.items:
            self.ledger.write(line.id, e.RunAttached(run=run, items=[*prompt.items]))
        if isinstance(prompt.asker, Cell | Script):
            self.engine.claims.taken[requested.request] = prompt.asker
        return self._hand_over(line, line.runs[run])

    def _hand_over(self, line: Line, run: Run) -> Ticket:
        if not run.over:
            self.engine.scheduler.bind(line.id, run.id, self.prompt.agent, self.prompt.execution)
            self.engine.scheduler.drive(line.id, run)
        if (owner := self.prompt.owner) and run.owner and run.owner[0] == owner[0]:
            called = e.StepCalled(step=owner[1], child=line.id, child_run=run.id)
            if (line.id, run.id) not in self.ledger.line(owner[0]).step(owner[1]).called:
                self.ledger.write(owner[0], called)
        self.ticket.session, self.ticket.run = line.id, run.id
        return self.ticket


def _is_stalled(run: Run) -> bool:
    """Whether asking for the run again is what makes it go on."""
    if run.paused:
        return run.paused.cause in ("stop", "edit", "diverged")
    return run.ended is not None and run.ended.resumable
