"""What the suites share: their report, and a host that shows nothing else."""

from dataclasses import dataclass

from .._api import host
from .._core.matching import Asker, Click


@dataclass(frozen=True)
class Report:
    checks: dict[str, str | None]
    """By name, what is wrong, or None."""
    skipped: dict[str, str]
    """By name, why a check was not run."""

    @property
    def failures(self) -> dict[str, str]:
        return {name: problem for name, problem in self.checks.items() if problem}

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [f"{len(self.checks) - len(self.failures)} of {len(self.checks)} checks passed."]
        lines += [f"{name}: {problem}" for name, problem in self.failures.items()]
        for why in dict.fromkeys(self.skipped.values()):
            lines += [f"{[*self.skipped.values()].count(why)} more were not run: {why}"]
        return "\n".join(lines)


class Unseen(host.ScriptHost):
    """A notebook must neither draw these runs nor remember their journals."""

    def asker(self, *, magic: bool = False) -> Asker:
        return Click()
