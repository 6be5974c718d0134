"""The individual checks that `check_harness` runs."""

import re
import time

from ..._core.data import as_text
from .harness_rig import Job, Workshop
from .store_rig import require, same

_WATCH_SECONDS = 2.0
"""The number of seconds to watch a harness that keeps running after its link has failed."""


class OneCommand:
    """Checks that share one run, which the first check makes, because harnesses start slowly."""

    def __init__(self, shop: Workshop) -> None:
        self._shop, self._job = shop, shop.job()
        self.checks = [
            self.asks_before_acting,
            self.shows_the_command,
            self.mirrors_before_asking,
            self.reports_the_result,
            self.mirrors_before_answering,
            self.reports_usage,
            self.leaves_no_process,
        ]

    def asks_before_acting(self) -> None:
        shop, job = self._shop, self._job
        self._run = shop.start(job)
        self._step = shop.gate(self._run, job)
        require(not job.has_run_by_now(), "The command ran while its gate was still waiting.")
        self._run.session.approve(self._step)
        self._answer = shop.answer(self._run)
        same("Runs of the approved command", job.runs, 1)

    def shows_the_command(self) -> None:
        shown = (use.command or "" for use, _ in self._shop.harness.asked)
        require(any(self._job.command in text for text in shown), "Set ToolUse.command.")

    def mirrors_before_asking(self) -> None:
        job, harness = self._job, self._shop.harness
        mirrored = next(text for use, text in harness.asked if job.name in repr(use.arguments))
        copies = 2 if job.name in self._shop.setting.prompt(job.command) else 1
        require(
            mirrored and (not self._is_legible or mirrored.count(job.name) >= copies),
            "It asked before the prompt and the reply that holds the call had been mirrored.",
        )

    def reports_the_result(self) -> None:
        require(
            self._step.status == "done" and self._job.word in as_text(self._step.output),
            f"The step is {self._step.status}, without what the command printed. "
            "Pass that to link.finished().",
        )

    def mirrors_before_answering(self) -> None:
        harness, word = self._shop.harness, self._job.word
        mirrored = harness.mirrored_by_answer
        # Compare single words, because the program may escape the answer in any way when it stores
        # it.
        has_answer = all(part in mirrored for part in re.findall("[A-Za-z0-9]+", self._answer))
        copies = 2 if word in self._answer else 1
        is_whole = has_answer and mirrored.count(word) >= copies
        require(
            mirrored != harness.asked[-1][1] and (is_whole or not self._is_legible),
            "send() returned before the result and the answer had been mirrored.",
        )

    def reports_usage(self) -> None:
        require(self._run.usage.tokens, "No tokens were counted. Pass them to link.spend().")

    def leaves_no_process(self) -> None:
        self._shop.wait_until_stopped()
        require(
            self._shop.harness.has_guarded,
            "It used neither link.launch() nor link.guarded(), so what it starts would outlive "
            "a kernel that is killed.",
        )

    @property
    def _is_legible(self) -> bool:
        """Whether the history is plain text. In a packed or encrypted one, only growth shows."""
        return self._job.name in self._shop.harness.mirrored_by_answer


def denial_prevents_the_effect(shop: Workshop) -> None:
    run = shop.start(job := shop.job())
    run.session.deny(shop.gate(run, job), "Do not run it. Just answer.")
    shop.answer(run)
    require(not job.has_run_by_now(), "The command ran, though link.ask() gave a refusal.")


def dead_link_prevents_the_effect(shop: Workshop) -> None:
    shop.harness.is_cut_off = True
    run = shop.start(job := shop.job())
    shop.until(lambda: shop.harness.asked or run.status in ("done", "failed"), "it to ask")
    require(shop.harness.asked, f"It never asked to run `{job.command}`: {run!r}")
    deadline = time.monotonic() + _WATCH_SECONDS
    shop.until(lambda: not shop.harness.running or time.monotonic() > deadline, "it to stop")
    require(not job.has_run_by_now(), "The command ran, though link.ask() raised. That is a no.")


def stops_when_cancelled(shop: Workshop) -> None:
    shop.start(_start_slow_job(shop)).cancel()
    shop.wait_until_stopped()


def goes_on_after_a_death_in_a_command(shop: Workshop) -> None:
    job = _start_slow_job(shop)
    shop.die_and_come_back()
    shop.answer(shop.start(job))
    same("Runs of the interrupted command", job.runs, 1)


def restores_from_the_history_alone(shop: Workshop) -> None:
    """Check that the harness restores a conversation only from `link.history`.

    The check continues a fork in another folder. Any history that the program saved for itself is
    then either in the wrong folder or includes turns from after the fork.
    """
    earlier, later = shop.job(), shop.job()
    for job in (earlier, later):
        run = shop.start(job)
        run.session.approve(shop.gate(run, job))
        shop.answer(run)
    fork = run.session.fork(shop.start(earlier).steps[-1])
    shop.move()
    recalled = shop.answer(shop.agent.start(shop.setting.recall or "", session=fork))
    require(earlier.word in recalled, f"It has forgotten link.history. It said {recalled!r}.")
    require(later.word not in recalled, "A fork knew what came after it. Use only link.history.")


def _start_slow_job(shop: Workshop) -> Job:
    run = shop.start(job := shop.job(is_slow=True))
    run.session.approve(shop.gate(run, job))
    shop.until(lambda: job.runs, "the approved command to start")
    return job


CHECKS = [
    denial_prevents_the_effect,
    dead_link_prevents_the_effect,
    stops_when_cancelled,
    goes_on_after_a_death_in_a_command,
    restores_from_the_history_alone,
]
