"""Any server that speaks OpenAI's Chat Completions or Responses, through the official client."""

import contextlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from .._core.errors import InvalidInput
from .._core.events import Usage
from .._core.messages import Reply
from .._core.redaction import MASK, keep_secret
from .._core.settings import ModelSpec
from .._threads import on_daemon_thread
from . import chat_wire, prices, responses_wire
from .credentials import public_address, secrets_in_address, secrets_in_fields
from .http_errors import SET_ADDRESS, SET_KEY, THEN, refusal
from .interface import ModelError, Request
from .options import checked_options, checked_timeout
from .provenance import tag_of
from .receiving import Assembler, body_of, read

OPENAI = "https://api.openai.com/v1"
CONNECT_TIMEOUT = 10.0
SILENCE_TIMEOUT = 600.0

_ABOUT_IMAGES = re.compile(r"(?i)image|multi-?modal|vision")
_ABOUT_REASONING = re.compile(r"(?i)encrypted.content|\brs_\w|'reasoning' item|type 'reasoning'")

_clients: dict[tuple[str, str], Any] = {}
"""Shared by address and key, so that re-running a cell opens no new pool of connections."""


class OpenAIModel:
    """A model on OpenAI, or on a server like it, such as Ollama, llama.cpp or vLLM.

    Args:
        name: The model's name on that server.
        api: "chat" for Chat Completions, or "responses" for the Responses API.
        base_url: The server. By default `OPENAI_BASE_URL`, or else OpenAI.
        api_key: By default `OPENAI_API_KEY`. A local server needs none.
        client: An `openai.OpenAI` or `openai.AsyncOpenAI` of your own, in place of those two.
            This is the way to Azure.
        request_options: Sent with every request, such as `temperature=0`. `timeout` (seconds of
            silence), `extra_headers`, `extra_query` and `extra_body` mean what they do to `openai`.
    """

    def __init__(
        self,
        name: str,
        *,
        api: Literal["chat", "responses"] = "chat",
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        **request_options: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InvalidInput(f'A model needs a name, such as "gpt-5-mini", not {name!r}.')
        if client is not None and (base_url or api_key):
            raise InvalidInput("Pass either client=, or base_url= and api_key=, but not both.")
        if client is not None and not hasattr(client, "with_options"):
            raise InvalidInput("client= takes an openai.OpenAI or an openai.AsyncOpenAI.")
        self.name, self._api = name, api
        self._base_url = base_url and str(base_url)
        self._api_key = getattr(api_key, "get_secret_value", lambda: api_key)()
        self._client = client and client.with_options(max_retries=0)
        # These three go to the client and not into the journal: they may hold credentials.
        self._timeout = checked_timeout(request_options.pop("timeout", None))
        self._headers = dict(request_options.pop("extra_headers", None) or {})
        self._query = dict(request_options.pop("extra_query", None) or {})
        extra_body = request_options.pop("extra_body", None) or {}
        self._options = checked_options(api, extra_body, request_options)
        self._spec: ModelSpec | None = None
        self._source = ("", "")

    def __repr__(self) -> str:
        api = "" if self._api == "chat" else f", api={self._api!r}"
        return f"OpenAIModel({self.name!r}{api}, base_url={self.spec.address!r})"

    @property
    def spec(self) -> ModelSpec:
        """Follows the environment, so that setting a variable and resuming is enough."""
        source = (self._url(), self._key())
        if self._spec is not None and source == self._source:
            return self._spec
        self._source, address = source, public_address(self._url())
        for secret in self._secrets():
            keep_secret(secret)
        if self._spec is None or self._spec.address != address or self._spec.without:
            provider = "openai" if self._api == "chat" else responses_wire.API
            self._spec = ModelSpec(
                provider=provider, name=self.name, address=address, options=self._options
            )
        return self._spec

    def _url(self) -> str:
        given = self._client.base_url if self._client else self._base_url
        return str(given or os.environ.get("OPENAI_BASE_URL") or OPENAI).strip()

    def _key(self) -> str:
        given = self._client.api_key if self._client else self._api_key
        return str(given or os.environ.get("OPENAI_API_KEY") or "").strip()

    def _secrets(self) -> list[str]:
        fields = [self._headers, self._query]
        if self._client:
            fields += [self._client.default_headers, self._client.default_query]
            fields.append({"token": getattr(self._client, "_azure_ad_token", None)})
        found = [self._key(), *secrets_in_address(self._url())]
        return [*filter(None, found), *(s for some in fields for s in secrets_in_fields(some))]

    async def complete(
        self, request: Request, on_text: Callable[[str], None]
    ) -> tuple[Reply, Usage | None]:
        wire = chat_wire if self._api == "chat" else responses_wire
        assembler: Assembler = wire.Assembler(on_text)
        if not prices.library.cache_info().currsize:
            await on_daemon_thread(prices.library)

        def spent() -> Usage | None:
            if (usage := assembler.usage) is None:
                return None
            tokens = usage.input_tokens, usage.output_tokens, assembler.cached
            return replace(usage, cost=prices.cost_of(request.agent.model, *tokens))

        try:
            await self._exchange(request, wire.request_body, assembler)
        except ModelError as error:
            message = str(error)
            for secret in self._secrets():
                # A stand-in such as "ollama" can be the name of the host too.
                if len(secret) > 3 and secret not in (request.agent.model.address or ""):
                    message = message.replace(secret, MASK)
            if self._client:
                message = message.replace(SET_KEY, "Check the credentials of client=")
                message = message.replace("OPENAI_BASE_URL or base_url=", "the URL of client=")
            trouble = error.trouble
            if part := self._refused_part(request, error):
                # The next attempt records the new spec, so the journal knows what each one sent.
                without = sorted({*self.spec.without, part})
                self._spec, trouble = self.spec.model_copy(update={"without": without}), "broken"
                message = f"{message.splitlines()[0]}\nIt is sent again without its {part}."
            raise ModelError(
                message, trouble, retry_after=error.retry_after, usage=spent()
            ) from None
        return assembler.reply(tag_of(wire.API, request.agent.model)), spent()

    def _refused_part(self, request: Request, error: ModelError) -> str | None:
        """Or one plot in the history would stop a model that reads only text for good.

        So would reasoning that was encrypted for another account.
        """
        model = request.agent.model
        said = str(error).splitlines()[0].replace(model.address or "", "")
        said = re.sub(rf"(?<!\w){re.escape(self.name)}(?!\w)", "", said)  # such as gpt-4-vision
        if error.trouble not in ("fatal", "gone", "unavailable"):
            return None
        is_new = self._api == "responses" and "reasoning" not in model.without
        if is_new and _ABOUT_REASONING.search(said):
            return "reasoning"
        if "images" not in model.without and _ABOUT_IMAGES.search(said):
            return "images" if any(message.images for message in request.messages) else None
        return None

    async def _exchange(
        self, request: Request, body_for: Callable[[Request], bytes], assembler: Assembler
    ) -> None:
        model = request.agent.model
        client = self._client or await self._shared_client(model)
        import httpx2
        import openai

        options: dict[str, Any] = {
            "headers": {"Content-Type": "application/json", **self._headers},
            "params": dict(parse_qsl(self._url().partition("?")[2])) | self._query,
        }
        if self._timeout is not None:
            options["timeout"] = self._timeout

        def post() -> Any:
            content = body_for(request)
            # An Azure client reads the model's name from the body, to find its deployment.
            is_azure = isinstance(client, openai.AzureOpenAI | openai.AsyncAzureOpenAI)
            body = {"body": json.loads(content)} if is_azure else {"content": content}
            path = "/chat/completions" if self._api == "chat" else "/responses"
            return client.post(path, cast_to=httpx2.Response, options=options, stream=True, **body)

        try:
            is_async = isinstance(client, openai.AsyncOpenAI)
            response = await (post() if is_async else on_daemon_thread(post))
            async with contextlib.aclosing(body_of(response, is_async)) as body:
                await read(model, response.headers.get("content-type", ""), body, assembler)
        except openai.APIStatusError as error:
            answer = error.response
            raise refusal(model, answer.status_code, answer.text, answer.headers) from None
        except openai.APIConnectionError as error:
            raise _lost(model, error.__cause__ or error, began=False) from None
        except httpx2.HTTPError as error:
            if not assembler.is_whole(closed=False):
                raise _lost(model, error, began=True) from None

    async def _shared_client(self, model: ModelSpec) -> Any:
        url, key = self._url().partition("?")[0], self._key()
        if not _is_address(url):
            raise ModelError(
                f"{model.address} is not an http(s) URL. {SET_ADDRESS}, {THEN}", "fatal"
            )
        if not key and model.address == OPENAI:
            raise ModelError(
                f"There is no key for OpenAI. {SET_KEY} (or, for a local server, OPENAI_BASE_URL "
                f"or base_url=), {THEN}",
                "fatal",
            )
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"The key has characters that no key has. {SET_KEY}, {THEN}", "fatal")
        if (url, key) not in _clients:
            _clients.setdefault((url, key), await on_daemon_thread(lambda: _new_client(url, key)))
        return _clients[url, key]


def _new_client(url: str, key: str) -> Any:
    """Importing `openai` takes about a second, so it waits for the first call."""
    import httpx2
    import openai

    return openai.AsyncOpenAI(
        base_url=url,
        api_key=key or "none",
        max_retries=0,
        timeout=httpx2.Timeout(SILENCE_TIMEOUT, connect=CONNECT_TIMEOUT),
    )


def _lost(model: ModelSpec, cause: BaseException, *, began: bool) -> ModelError:
    """What became of a connection. `began` says whether a response had begun."""
    import httpx2

    detail = f"{type(cause).__name__}: {cause}".rstrip(": ")
    match cause:
        case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
            advice = f"Check that the server is running. {SET_ADDRESS}, {THEN}"
            return ModelError(f"Cannot reach {model.address} ({detail}).\n{advice}", "unreachable")
        case httpx2.LocalProtocolError() | httpx2.UnsupportedProtocol():
            advice = f"Check the address, the key and extra_headers=, {THEN}"
            return ModelError(f"Cannot send to {model.address} ({detail}).\n{advice}", "fatal")
        case httpx2.TimeoutException():
            return ModelError(f"The reply of {model.address} timed out ({detail}).", "broken")
    if began:
        return ModelError(f"The reply of {model.address} broke off ({detail}).", "broken")
    # A tunnel or a container's port does this for as long as the server behind it is down.
    return ModelError(f"{model.address} hung up without a reply ({detail}).", "unavailable")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
