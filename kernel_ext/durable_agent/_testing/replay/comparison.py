"""Compares values and settings from the current code with the recorded ones."""

from ..._core.data import Json, as_text, digest, encode, well_formed
from ..._core.exact_values import has_both_forms, readable
from ..._core.settings import AgentSpec, ModelSpec
from ..._secrets.masking import mask
from ..._transfer.chat import PROVIDER as IMPORTED


class Differs(Exception):
    """Raised at the first difference, to end the replay of a session."""

    def __init__(self, step: int, what: str, recorded: str, now: str) -> None:
        self.step, self.what, self.recorded, self.now = step, what, recorded, now


def same(step: int, what: str, recorded: Json, now: Json) -> None:
    """Raise `Differs` unless the journal would store the two values identically."""
    if has_both_forms(recorded) != has_both_forms(now):  # an earlier release recorded only one
        recorded, now = readable(recorded), readable(now)
    if digest(recorded) == digest(now):
        return
    texts = [mask(well_formed(as_text(side, indent=2))) for side in (recorded, now)]
    if type(recorded) is not type(now) and texts[0] == texts[1]:  # as "1" and 1
        texts = [mask(encode(side)) for side in (recorded, now)]
    if texts[0] != texts[1]:
        raise Differs(step, what, *texts)


def same_model(step: int, recorded: ModelSpec, was_first: bool, now: AgentSpec) -> None:
    """Compare the models, ignoring server addresses. A scripted model matches any model."""
    if now.model.provider == "scripted" or recorded.provider == IMPORTED:
        return
    then, *models = [
        dict(zip(("provider", "name", "options"), model.identity, strict=True))
        for model in (recorded, *now.models)
    ]
    if was_first or then not in models:
        same(step, "the model", then, models[0] if was_first or not now.fallbacks else models)


def same_settings(step: int, then: AgentSpec, today: AgentSpec) -> None:
    """Compare everything sent to a model except the messages, which follow from earlier steps."""
    if then.fingerprint == today.fingerprint:
        return
    if then.model.provider == IMPORTED and not then.instructions:
        return
    same(step, "the instructions", then.instructions, today.instructions)
    if then.model.provider == IMPORTED:
        return
    same(step, "the output type", then.output_schema, today.output_schema)
    same(step, "the list of tools", sorted(then.tools), sorted(today.tools))
    for name in then.tools:
        schemas = (
            s.tools[name].model_dump(include={"description", "parameters"}) for s in (then, today)
        )
        same(step, f"the schema of the tool {name}", *schemas)
