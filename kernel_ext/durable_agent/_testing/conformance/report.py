"""What the suites share: their report, and a host that shows nothing else."""

from dataclasses import dataclass

from ..._api import host
from ..._core.matching import Click, RequestSource
from ..._integrations.models.conformance import ModelReport


@dataclass(frozen=True)
class Report(ModelReport):
    skipped: dict[str, str]
    """By name, why a check was not run."""

    def __repr__(self) -> str:
        lines = [super().__repr__()]
        for why in dict.fromkeys(self.skipped.values()):
            lines += [f"{[*self.skipped.values()].count(why)} more were not run: {why}"]
        return "\n".join(lines)


class Unseen(host.ScriptHost):
    """A notebook must neither draw these runs nor remember their journals."""

    def requester(self, *, magic: bool = False) -> RequestSource:
        return Click()
