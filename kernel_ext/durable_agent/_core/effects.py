"""An index of the calls with side effects that have been started.

Related branches check it, so that no effect is repeated silently (guarantee 7).
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .catalog import Catalog
from .events import EffectBegun
from .state import Run, SessionState

Grouped = dict[tuple[str, str], dict[str, list[EffectBegun]]]


@dataclass(slots=True)
class Effects:
    of_families: Grouped = field(default_factory=dict)
    """The effects by tool and family, then by session."""
    of_requests: Grouped = field(default_factory=dict)
    """The effects by tool and request, then by run."""
    steps: set[tuple[str, str]] = field(default_factory=set)
    """The tool name and the step id of every effect."""

    def started_in_a_copy(self, effects: Iterable[tuple[str, EffectBegun]]) -> str | None:
        """Describe the first of `effects` that is missing from this copy of the journal.

        Each effect is paired with the location of the copy that has it.
        """
        for place, effect in effects:
            if (effect.tool, effect.step_id) not in self.steps:
                return f"another copy of this journal (step {effect.step}, in {place})"
        return None

    def add(self, effect: EffectBegun) -> None:
        self.steps.add((effect.tool, effect.step_id))
        family = self.of_families.setdefault((effect.tool, effect.family), {})
        family.setdefault(effect.session, []).append(effect)
        runs = self.of_requests.setdefault((effect.tool, effect.request), {})
        runs.setdefault(effect.run, []).append(effect)

    def started_elsewhere(
        self, catalog: Catalog, state: SessionState, run: Run, tool: str
    ) -> str | None:
        """Describe a related branch that started the tool in a step that this branch lacks."""
        for other, effects in self.of_requests.get((tool, run.request), {}).items():
            if other == run.id:
                continue
            for effect in effects:
                if effect.step_id not in state.reused:
                    return f"an earlier run of this request ({_describe(catalog, effect)})"
        family = catalog.sessions[state.id].created.family
        for other, effects in self.of_families.get((tool, family), {}).items():
            if other == state.id:
                continue
            for effect in effects:
                own = state.step(effect.step) if effect.step <= len(state.steps) else None
                if effect.step_id != (own and own.id) and effect.step_id not in state.reused:
                    return f"a related line ({_describe(catalog, effect)})"
        return None


def _describe(catalog: Catalog, effect: EffectBegun) -> str:
    entry = catalog.sessions.get(effect.session)
    where = "an archived session" if entry is None or entry.archived else repr(entry.name)
    return f"step {effect.step} of {where}"
