"""What a person gives as a step's result in a fork, as the journal holds it."""

from .._core import limits
from .._core.data import Json, decode, encode
from .._core.errors import InvalidInput
from .._core.messages import Reply
from .._core.state import SAID
from .._models.scripted import ToolCall, to_reply
from .._runtime.lines import checked_name
from .._tools.values import explain, to_data


def as_result(kind: str, output: object) -> Json:
    if kind in (*SAID, "summary"):
        return checked_name(output, f"A {kind}", limits.PROMPT)
    if kind != "model":
        return to_data(output)
    parts = output if isinstance(output, list | tuple) else [output]
    if all(isinstance(part, str | ToolCall) for part in parts):
        return to_reply(output).to_json()
    data = to_data(output)
    if not (isinstance(data, dict) and data.keys() <= Reply.model_fields.keys() and data):
        return Reply(text=encode(data)).to_json()  # a typed answer
    try:
        return Reply.model_validate(decode(encode(data))).to_json()
    except ValueError as error:
        raise InvalidInput(f"That is not a model's reply: {explain(error)}.") from None
