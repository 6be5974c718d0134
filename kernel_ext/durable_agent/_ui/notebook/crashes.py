"""`%agent crash`: arms, lists and clears the points at which the kernel is killed on purpose."""

from ..._client import Client, arm_crash, armed_point, client_for
from ..._core import events as e
from ..._core.crash_points import Point
from ..._core.matching import Cell
from .host import KernelHost


def _clients(here: KernelHost) -> list[Client]:
    return [client_for(path) for path in here.place.journals() if path.exists()]


def _fired(here: KernelHost) -> list[e.CrashFired]:
    return [crash for client in _clients(here) for crash in client.crashes()]


def _is_of(crash: e.CrashFired, cell: Cell) -> bool:
    """Whether `cell` armed the crash. Editors change ids and users change text, so try both."""
    if crash.origin.cell is not None and crash.origin.cell == cell.id:
        return True
    return crash.origin.source == cell.origin.source and crash.origin.cell not in cell.saved


def arm(here: KernelHost, *words: str) -> None:
    point, requester = Point(*words), here.requester()
    alike = [crash for crash in _fired(here) if crash.point == str(point)]
    if any(not isinstance(requester, Cell) or _is_of(crash, requester) for crash in alike):
        arm_crash(None)
        print(f"The crash {point} has fired, so it is not armed again.")
    else:
        arm_crash(point, e.CrashFired(point=str(point), origin=requester.origin))
        print(f"Armed: the kernel will be killed {point}.")


def describe(here: KernelHost) -> None:
    print(f"Armed: {armed_point()}." if armed_point() else "No crash is armed.")
    if fired := _fired(here):
        print(f"Fired: {'; '.join(crash.point for crash in fired)}.")
        print("After `%agent crash off`, their cells arm them again.")


def turn_off(here: KernelHost) -> None:
    arm_crash(None)
    for client in _clients(here):
        client.forget_crashes()
    print("No crash is armed, and those that have fired can be armed again.")
