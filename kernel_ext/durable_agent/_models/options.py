"""Checks the options of `OpenAIModel`, so that a mistake shows where it is made."""

from typing import Any

from .._core.data import Json, decode, encode
from .._core.errors import InvalidInput

_CLIENT_OPTIONS = {"organization", "project", "default_headers", "default_query", "http_client"}
_RESERVED = {
    "chat": {"model", "messages", "tools"},
    "responses": {"model", "messages", "tools", "input", "instructions"},
}
_SERVER_STATE = ("store", "previous_response_id", "conversation", "background")
_RENAMED = {
    "max_tokens": "max_output_tokens=",
    "max_completion_tokens": "max_output_tokens=",
    "reasoning_effort": 'reasoning={"effort": ...}',
    "response_format": 'text={"format": ...}',
    "verbosity": 'text={"verbosity": ...}',
}


def checked_timeout(timeout: Any) -> Any:
    is_seconds = isinstance(timeout, int | float) and 0 < timeout < float("inf")
    if not (timeout is None or is_seconds or type(timeout).__name__ == "Timeout"):
        raise InvalidInput(f"timeout= is a number of seconds above zero, not {timeout!r}.")
    return timeout


def checked_options(
    api: str, extra_body: dict[str, Any], options: dict[str, Any]
) -> dict[str, Json]:
    if api not in ("chat", "responses"):
        raise InvalidInput(f'api= is "chat" or "responses", not {api!r}.')
    if "max_retries" in options:
        raise InvalidInput("Leave max_retries= out: the runtime retries, and journals each try.")
    if misplaced := sorted(options.keys() & _CLIENT_OPTIONS):
        raise InvalidInput(f"Give {misplaced[0]}= to openai.OpenAI(), and pass that as client=.")
    if api == "responses":
        _check_for_responses(options, options | extra_body)
    options = options | extra_body
    if reserved := sorted(options.keys() & _RESERVED[api]):
        raise InvalidInput(f"The agent sets {reserved[0]}= itself. Leave it out of OpenAIModel().")
    try:
        checked: dict[str, Json] = decode(encode(options))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"The options of OpenAIModel() must be JSON data: {error}.") from None
    return checked


def _check_for_responses(named: dict[str, Any], options: dict[str, Any]) -> None:
    if old := sorted(named.keys() & _RENAMED):
        raise InvalidInput(f'With api="responses", write {_RENAMED[old[0]]} for {old[0]}=.')
    for name in _SERVER_STATE:
        if options.get(name, False) is not False:
            raise InvalidInput(
                f"Leave {name}= out: the journal holds the conversation, and the server none of it."
            )
    if not isinstance(options.get("text") or {}, dict):
        raise InvalidInput('text= is a dict, such as {"verbosity": "low"}.')
    include = options.get("include") or []
    if not (isinstance(include, list | tuple) and all(isinstance(name, str) for name in include)):
        raise InvalidInput(f"include= is a list of names, not {include!r}.")
