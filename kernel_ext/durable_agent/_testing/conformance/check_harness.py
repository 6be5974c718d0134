"""`check_harness`: runs a harness in the real runtime, and reports the rules that it breaks."""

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


def _default_prompt(command: str) -> str:
    return f"Run this shell command once, as it is, and say what it printed: {command}"


def check_harness(
    make: Callable[[Path], Harness],
    *,
    prompt: Callable[[str], str] = _default_prompt,
    recall: str | None = RECALL,
    timeout: float = 120,
) -> Report:
    """Test a harness against its interface. It sends nine short prompts, which may be billed.

    Args:
        make: Given a new folder, returns a harness with that `cwd`.
        prompt: Given a shell command, returns a prompt that makes the model run it and answer.
        recall: A prompt that makes the model repeat everything that commands have printed so far.
            With None, restoring a conversation is not checked.
        timeout: The time limit for each check, in seconds.
    """
    if not callable(make) or not callable(prompt):
        raise InvalidInput("make and prompt are functions, such as `lambda folder: Mine(folder)`.")
    if not isinstance(recall, str | None):
        raise InvalidInput(f"recall is a prompt or None, not {recall!r}.")
    if not is_amount(timeout):
        raise InvalidInput(f"timeout is a number of seconds above zero, not {timeout!r}.")
    report, setting = Report({}, {}), Setting(make, prompt, recall, timeout)

    def run_check(check: Callable[..., None], *given: Workshop) -> None:
        if report.checks.get(OneCommand.asks_before_acting.__name__):
            report.skipped[check.__name__] = "they rest on the one that failed."
        elif check is restores_from_the_history_alone and recall is None:
            report.skipped[check.__name__] = "recall is None."
        else:
            report.checks[check.__name__] = _problem(lambda: check(*given))

    with registry.aside(), host.borrowed(Unseen()):
        with _workshop(setting) as shop:
            for shared_check in OneCommand(shop).checks:
                run_check(shared_check)
        for check in CHECKS:
            with _workshop(setting) as shop:
                run_check(check, shop)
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
