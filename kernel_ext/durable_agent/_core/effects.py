"""Where each tool with an effect has been started, which related lines must know: guarantee 7."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .catalog import Catalog
from .events import EffectBegun
from .state import Run, SessionState

Grouped = dict[tuple[str, str], dict[str, list[EffectBegun]]]


@dataclass(slots=True)
class Effects:
    of_families: Grouped = field(default_factory=dict)
    """By tool and family, then by session."""
    of_requests: Grouped = field(default_factory=dict)
    """By tool and request, then by run."""
    steps: set[tuple[str, str]] = field(default_factory=set)
    """Each tool, with the id of a step that has started it."""

    def started_in_a_copy(self, effects: Iterable[tuple[str, EffectBegun]]) -> str | None:
        """Name one of these effects, each with its copy of the journal, that this copy lacks."""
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
        """Name a related line on which the tool was started, out of this line's sight."""
        for other, effects in self.of_requests.get((tool, run.request), {}).items():
            for effect in effects if other != run.id else ():
                if effect.step_id not in state.reused:
                    return f"an earlier run of this request ({_describe(catalog, effect)})"
        family = catalog.sessions[state.id].created.family
        for other, effects in self.of_families.get((tool, family), {}).items():
            for effect in effects if other != state.id else ():
                own = state.step(effect.step) if effect.step <= len(state.steps) else None
                if effect.step_id != (own and own.id) and effect.step_id not in state.reused:
                    return f"a related line ({_describe(catalog, effect)})"
        return None


def _describe(catalog: Catalog, effect: EffectBegun) -> str:
    entry = catalog.sessions.get(effect.session)
    where = "an archived session" if entry is None or entry.archived else repr(entry.name)
    return f"step {effect.step} of {where}"
