"""Sends our requests to an ACP agent: opens a new session, and sends prompts."""

import asyncio
import json
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import acp
from acp import schema

from ...._core.errors import InvalidInput, NotFound, RunFailed, listing
from ...models.harness import Link
from .client import Client

T = TypeVar("T")

_PROTOCOL = 1
_CAPABILITIES = schema.ClientCapabilities(
    session=schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
)
_GREETING_SECONDS = 120  # `npx` may have to fetch the agent first
_LOGIN_NEEDED = acp.RequestError.auth_required().code
_CUT_SHORT = {
    "max_tokens": "its model reached the limit on tokens",
    "max_turn_requests": "it reached its limit on model calls",
    "refusal": "its model refused to go on",
    "cancelled": "its turn was cancelled",
}


class Session:
    def __init__(self, link: Link, program: str, cwd: Path) -> None:
        self.client = Client(link, cwd, self._interrupt)
        self._link, self._program, self._cwd = link, program, cwd
        self._id = ""
        self._opening = ""
        """Text to put before the first prompt: the instructions and the earlier history."""
        self._logins = ""

    @asynccontextmanager
    async def over(self, process: Process) -> AsyncIterator[None]:
        client = cast(acp.Client, self.client)  # requests for missing methods are refused
        self._agent = acp.connect_to_agent(
            client, process.stdin, process.stdout, observers=[self.client.meter.observe]
        )
        try:
            yield
        finally:
            with suppress(ConnectionError):
                await self._agent.close()

    async def open(self, servers: Sequence[schema.McpServerStdio], model: str | None) -> None:
        greeting = await self._greet()
        capabilities = (
            greeting.agent_capabilities and greeting.agent_capabilities.session_capabilities
        )
        system_prompt = None
        if instructions := self._link.instructions:
            if capabilities and capabilities.system_prompt:
                system_prompt = schema.SystemPrompt(mode="append", content=[_text(instructions)])
            else:
                self._opening = f"<instructions>\n{instructions}\n</instructions>\n\n"
        self._opening += self.client.history.recap()
        session = await self._reply(
            self._agent.new_session(
                cwd=str(self._cwd), mcp_servers=[*servers], system_prompt=system_prompt
            )
        )
        self._id = session.session_id
        if model:
            await self._choose(model, session)

    async def send(self, prompt: str) -> str:
        client = self.client
        while True:
            client.history.user(prompt)
            await client.history.write()
            text = self._opening + prompt
            self._opening = ""
            client.answer = ""
            try:
                request = self._agent.prompt(session_id=self._id, prompt=[_text(text)])
                end = await self._reply(request)
            finally:
                client.meter.settle()
            await client.end_turn()
            # After a denial, the turn ends if we interrupt it, and some agents end it themselves.
            if client.denials and (end.stop_reason == "cancelled" or not client.answer):
                prompt = "\n".join(["These calls were not made:", *client.denials])
                client.denials.clear()
            elif end.stop_reason == "end_turn":
                return client.answer
            else:
                raise RunFailed(f"{self._program} has no answer: {_CUT_SHORT[end.stop_reason]}.")

    async def _greet(self) -> schema.InitializeResponse:
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                greeting = await self._reply(
                    self._agent.initialize(
                        protocol_version=_PROTOCOL, client_capabilities=_CAPABILITIES
                    )
                )
        except TimeoutError:
            raise RunFailed(
                f"{self._program} did not answer in {_GREETING_SECONDS} s. Check that command= "
                "starts it as an ACP agent: most need an argument such as `acp` or `--acp`."
            ) from None
        if greeting.protocol_version != _PROTOCOL:
            raise RunFailed(
                f"{self._program} speaks version {greeting.protocol_version} of ACP, and "
                f"durable-agent version {_PROTOCOL}. Use a release of it that has that version."
            )
        self._logins = "; ".join(way.description or way.name for way in greeting.auth_methods or ())
        return greeting

    async def _choose(self, model: str, session: schema.NewSessionResponse) -> None:
        offered = {
            choice.value: option.id
            for option in session.config_options or ()
            if isinstance(option, schema.SessionConfigOptionSelect)
            and (option.category or option.id) == "model"
            for entry in option.options
            for choice in getattr(entry, "options", [entry])
        }
        if model not in offered:
            raise InvalidInput(
                f"{self._program} has no model {model!r}. It offers {listing(offered)}. "
                "Without model=, its own settings choose."
            )
        await self._reply(
            self._agent.set_config_option(
                session_id=self._id, config_id=offered[model], value=model
            )
        )

    async def _interrupt(self) -> None:
        await self._agent.cancel(session_id=self._id)

    async def _reply(self, request: Awaitable[T]) -> T:
        """Await the agent's reply to a request. If our client fails first, raise its error."""
        reply, failure = asyncio.ensure_future(request), self.client.failure
        either: list[asyncio.Future[Any]] = [reply, failure]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            reply.cancel()
            await asyncio.gather(reply, return_exceptions=True)
        if failure.done():
            raise failure.result()
        try:
            return reply.result()
        except ConnectionError:
            raise RunFailed(f"{self._program} ended before it had answered.") from None
        except acp.RequestError as error:
            if error.code == _LOGIN_NEEDED:
                ways = f" It offers: {self._logins}" if self._logins else ""
                raise NotFound(
                    f"{self._program} is not logged in. Log in with it in a terminal, or give "
                    f"its key in env=, and then resume.{ways}"
                ) from None
            details = f" {json.dumps(error.data, ensure_ascii=False)}" if error.data else ""
            raise RunFailed(f"{self._program} failed: {error}{details}") from None


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)
