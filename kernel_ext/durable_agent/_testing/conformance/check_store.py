"""`check_store`: runs each check on a new journal, and reports all the results."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..._api import host
from ..._api.launcher import is_amount
from ..._core.errors import InvalidInput
from ..._runtime.agents import registry
from ..._runtime.commit_loop import result_of
from ..._secrets.masking import mask
from ..._storage.store import Store
from . import contents, guarantees, methods
from .report import Report, Unseen
from .store_rig import Bench, Fault

Check = Callable[[Bench], None]

_NEED_REPLACE = (
    methods.replace_leaves_only_the_new_entries,
    contents.purge_erases_what_no_fork_needs,
)
_GRACE_SECONDS = 1.0
"""Extra seconds for a check that has timed out to report what it was waiting for."""


def check_store(
    make: Callable[[], object],
    *,
    reopen: Callable[[Any], object] | None = None,
    timeout: float = 60,
) -> Report:
    """Test that a store meets a journal's needs. No model is called, and test data is not removed.

    Args:
        make: Returns a new, empty `Store`, path or URL. It is called for each check.
        reopen: Given a result of `make`, returns another object for the same entries, as a second
            process would. Without it, one object is shared, so the checks cannot detect data that
            the object keeps only in memory.
        timeout: The time limit for each check, in seconds.
    """
    if not callable(make) or not (reopen is None or callable(reopen)):
        raise InvalidInput("make and reopen are functions, such as `lambda: MyStore(new_path())`.")
    if not is_amount(timeout):
        raise InvalidInput(f"timeout is a number of seconds above zero, not {timeout!r}.")
    report, place = Report({}, {}), make()
    is_own = isinstance(place, Store)
    can_purge = not is_own or hasattr(place, "replace")
    with registry.aside():
        for group in (methods.CHECKS if is_own else [], contents.CHECKS + guarantees.CHECKS):
            earlier_group_failed = not report.ok
            for check in group:
                if earlier_group_failed:
                    report.skipped[check.__name__] = "they rest on those that failed."
                elif check in _NEED_REPLACE and not can_purge:
                    report.skipped[check.__name__] = "it has no replace(), so it cannot be purged."
                else:
                    place = make() if report.checks else place
                    bench = Bench(place, reopen, timeout)
                    report.checks[check.__name__] = _run_with_timeout(check, bench, timeout)
    return report


def _run_with_timeout(check: Check, bench: Bench, timeout: float) -> str | None:
    """Run a check on a separate thread, because a store may hang. Returns the problem, if any."""
    outcome: Future[str | None] = Future()

    def run_check() -> None:
        with host.borrowed(Unseen()):
            try:
                outcome.set_result(_problem(check, bench))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run_check, name="durable-agent check_store", daemon=True).start()
    try:
        with contextlib.suppress(TimeoutError):
            return result_of(outcome, timeout + _GRACE_SECONDS)
        return f"It did not end in {timeout:g} s. No method may block, not even acquire()."
    finally:
        if not outcome.done():
            threading.Thread(target=bench.clear_away, daemon=True).start()


def _problem(check: Check, bench: Bench) -> str | None:
    try:
        if bench.is_empty():
            check(bench)
            return None
    except Fault as fault:
        return mask(str(fault))
    except Exception as error:
        return mask(f"It raised {type(error).__name__}: {error}")
    finally:
        bench.clear_away()
    raise InvalidInput(
        "make() must give a new, empty journal each time, since the checks write to it and purge "
        "it. This one has events. It was not changed."
    )
