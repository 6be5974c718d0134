"""What a server's refusal means: whether waiting can help, and what the user should set."""

import email.utils
import json
import re
import time
from collections.abc import Mapping

from .._core.data import Json, shorten
from .._core.redaction import MASK, redact
from .._core.settings import ModelSpec
from .interface import ModelError

SET_ADDRESS = "Set OPENAI_BASE_URL or base_url= to the server's address, which often ends in /v1"
SET_KEY = "Set OPENAI_API_KEY or api_key="
THEN = "then run the cell again or call resume()."

_OUT_OF_MONEY = {"insufficient_quota", "billing_hard_limit_reached", "billing_not_active"}
_NO_MODEL = {"model_not_found", "model_decommissioned", "DeploymentNotFound"}
_PASSING = {"server_error", "overloaded_error", "api_error", "unavailable_error", "timeout"}
# A client fetches these by itself, as Azure's does, so we never hold them to know them by.
_WEB_TOKEN = re.compile(r"\beyJ[\w-]+\.[\w-]+\.[\w-]*")
_TOO_LONG = re.compile(
    r"(?i)context[ _](length|size|window)|(prompt|input) (is )?too long|too many (input )?tokens"
    r"|input token count|maximum (prompt|model) length|request (entity )?too large"
)


def refusal(
    model: ModelSpec, status: int | None, body: str, headers: Mapping[str, str]
) -> ModelError:
    """`status` is None for an error that came inside a 200 response."""
    error = _error_object(body)
    kinds = {str(error.get("code")), str(error.get("type"))}
    status = status or _implied_status(error, kinds)
    said = _quote(str(error.get("message") or body), 400) or "(nothing)"
    what = f"{model.address} answered {status}: {said}\n"

    if kinds & _OUT_OF_MONEY or status == 402:
        return ModelError(f"{what}The account is out of quota. Add credit, {THEN}", "gone")
    # A limit on tokens a minute can read alike, but waiting does help with that.
    if status == 413 or (status != 429 and _TOO_LONG.search(" ".join([said, *kinds]))):
        return ModelError(what.strip(), "overflow")
    if status == 429:
        return ModelError(what.strip(), "overloaded", retry_after=_retry_after(headers))
    if status in (408, 409) or (status >= 500 and status != 501):
        return ModelError(what.strip(), "unavailable", retry_after=_retry_after(headers))
    if status in (401, 403) or "invalid_api_key" in kinds:
        return ModelError(f"{what}The key was refused. {SET_KEY}, {THEN}", "gone")
    if kinds & _NO_MODEL or (error and "model" in said.lower() and status == 404):
        return ModelError(f"{what}Set model= to a name other than {model.name!r}, {THEN}", "gone")
    if status in (404, 405, 501) or status < 400:
        if model.provider != "openai":
            what += 'If it has no Responses API, leave api="responses" out. '
        return ModelError(f"{what}{SET_ADDRESS}, and check model={model.name!r}, {THEN}", "fatal")
    return ModelError(f"{what}Check model={model.name!r} and its options, {THEN}", "fatal")


def not_a_completion(model: ModelSpec, content_type: str, body: str) -> ModelError:
    wanted = "a chat completion" if model.provider == "openai" else "a Responses API object"
    return ModelError(
        f"{model.address} did not answer with {wanted}, but with "
        f"{content_type or 'something else'}: {_quote(body, 200)}\n{SET_ADDRESS}, {THEN}",
        "fatal",
    )


def garbled(model: ModelSpec, data: str) -> ModelError:
    return ModelError(f"{model.address} sent a garbled reply: {_quote(data, 200)}", "broken")


def _quote(text: str, most: int) -> str:
    """Servers echo keys, and half a key would no longer be known for one."""
    return shorten(_WEB_TOKEN.sub(MASK, redact(text)), most)


def _error_object(body: str) -> dict[str, Json]:
    try:
        found = json.loads(body)
    except ValueError:
        return {}
    if isinstance(found, list) and found:
        found = found[0]
    if isinstance(found, dict):
        found = found.get("error", found)
    return found if isinstance(found, dict) else {"message": found}


def _implied_status(error: dict[str, Json], kinds: set[str]) -> int:
    code = str(error.get("code"))
    if code.isdecimal() and 400 <= int(code) < 600:
        return int(code)
    if any("rate_limit" in kind for kind in kinds):
        return 429
    return 500 if kinds & _PASSING or kinds == {"None"} else 400


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds, from a number or a date, and at most a day."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        text = headers.get(name, "")
        try:
            seconds = float(text) * unit
        except ValueError:
            date = email.utils.parsedate_tz(text)
            seconds = email.utils.mktime_tz(date) - time.time() if date else -1
        if seconds >= 0:
            return min(seconds, 86_400)
    return None
