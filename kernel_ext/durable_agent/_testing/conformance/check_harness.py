"""`check_harness`: runs a harness through the real runtime, and says what it does not keep."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from ..._api import host
from ..._api.launcher import is_amount
from ..._core.errors import InvalidInput
from ..._integrations.models.harness import Harness
from ..._runtime.agents import registry
from ..._secrets.masking import mask
from .harness_checks import CHECKS, OneCommand, restores_from_the_history_alone
from .harness_rig import Setting, Workshop
from .report import Report, Unseen
from .store_rig import Fault

RECALL = "Use no tool. Repeat all that commands have printed in this conversation."


def _plainly(command: str) -> str:
    return f"Run this shell command once, as it is, and say what it printed: {command}"


def check_harness(
    make: Callable[[Path], Harness],
    *,
    prompt: Callable[[str], str] = _plainly,
    recall: str | None = RECALL,
    timeout: float = 120,
) -> Report:
    """Test a harness against its interface. It sends nine short prompts, which may be billed.

    Args:
        make: Given a new folder, makes a harness with that `cwd`.
        prompt: Given a shell command, the prompt at which its model runs that, and then answers.
        recall: A prompt that its model answers with all that commands have printed so far.
            With None, what it restores is not checked.
        timeout: Seconds for each check.
    """
    if not callable(make) or not callable(prompt):
        raise InvalidInput("make and prompt are functions, such as `lambda folder: Mine(folder)`.")
    if not isinstance(recall, str | None):
        raise InvalidInput(f"recall is a prompt or None, not {recall!r}.")
    if not is_amount(timeout):
        raise InvalidInput(f"timeout is a number of seconds above zero, not {timeout!r}.")
    report, setting = Report({}, {}), Setting(make, prompt, recall, timeout)

    def sit(check: Callable[..., None], *given: Workshop) -> None:
        if report.checks.get(OneCommand.asks_before_acting.__name__):
            report.skipped[check.__name__] = "they rest on the one that failed."
        elif check is restores_from_the_history_alone and recall is None:
            report.skipped[check.__name__] = "recall is None."
        else:
            report.checks[check.__name__] = _problem(lambda: check(*given))

    with registry.aside(), host.borrowed(Unseen()):
        with _workshop(setting) as shop:
            for question in OneCommand(shop).checks:
                sit(question)
        for check in CHECKS:
            with _workshop(setting) as shop:
                sit(check, shop)
    return report


@contextlib.contextmanager
def _workshop(setting: Setting) -> Iterator[Workshop]:
    shop = Workshop(setting)
    try:
        shop.move()
        yield shop
    finally:
        shop.clear_away()


def _problem(check: Callable[[], None]) -> str | None:
    try:
        check()
    except Fault as fault:
        return mask(str(fault))
    except Exception as error:
        return mask(f"It raised {type(error).__name__}: {error}")
    return None
