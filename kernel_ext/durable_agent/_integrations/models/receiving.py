"""Reads a response of either API, whether it streams or not."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any, Protocol

from ..._core import limits
from ..._core.data import Json, encode
from ..._core.messages import Reply
from ..._core.settings import CHAT, ModelSpec
from ..._threads import on_daemon_thread
from .chat_wire import parse_chunk, server_events
from .http_errors import THEN, ServerError, garbled, not_a_completion
from .interface import ModelError
from .prices import Bill

CLOSE_TIMEOUT = 0.25
"""Seconds to wait for a finished stream to close, so that its connection can be reused."""


class Assembler(Protocol):
    """Builds a reply from the chunks of a response. Each API has one."""

    bill: Bill
    is_ollama: bool
    error: Json
    """An error that the server has reported inside its response."""
    has_ended: bool

    def add(self, chunk: dict[str, Json], /) -> bool: ...

    def is_whole(self, *, closed: bool) -> bool:
        """Whether the reply is complete. `closed` says whether the response ended normally."""

    def reply(self, provider: str) -> Reply: ...


async def body_of(response: Any, is_async: bool) -> AsyncGenerator[bytes]:
    if is_async:
        try:
            async for piece in response.aiter_bytes():
                yield piece
        finally:
            await response.aclose()
    else:
        pieces = response.iter_bytes()
        try:
            while (piece := await on_daemon_thread(lambda: next(pieces, None))) is not None:
                yield piece
        finally:
            response.close()


async def read(
    model: ModelSpec, content_type: str, body: AsyncGenerator[bytes], assembler: Assembler
) -> None:
    """Read a stream, or the whole completion that some servers send in its place."""
    streamed = "event-stream" in content_type
    done = False
    rest = b""
    pending: list[bytes] = []

    def take(lines: list[bytes]) -> None:
        nonlocal done
        for data in server_events(lines, pending):
            done = done or data == "[DONE]"
            if data and not done:
                _add(model, data, assembler)
                done = assembler.has_ended

    received = 0
    async for piece in body:
        rest += piece
        if (received := received + len(piece)) > limits.REPLY:
            limit = "max_tokens" if model.provider == CHAT else "max_output_tokens"
            raise ModelError(
                f"The reply of {model.address} went past {limits.REPLY:,} bytes, and was given "
                f"up. Set {limit}=, {THEN}",
                "fatal",
            )
        streamed = streamed or rest.lstrip().startswith((b"data:", b"event:", b":"))
        if streamed and b"\n" in rest[-len(piece) :]:
            *lines, rest = rest.split(b"\n")
            take(lines)
        if done:
            with contextlib.suppress(Exception):  # the reply is complete, whatever happens now
                await asyncio.wait_for(anext(body, None), CLOSE_TIMEOUT)
            break
    if streamed:
        take([rest, b""])
    elif rest.strip():
        text = rest.decode(errors="replace")
        if not text.lstrip().startswith("{") or not _add(model, text, assembler):
            raise not_a_completion(model, content_type, text)
        done = True
    if not assembler.is_whole(closed=done):
        raise ModelError(f"The reply of {model.address} ended before it was finished.", "broken")


def _add(model: ModelSpec, data: str, assembler: Assembler) -> bool:
    """Give data to the assembler. Return whether it was a completion, or a chunk of one."""
    try:
        known = assembler.add(parse_chunk(data))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise garbled(model, data) from None
    if assembler.error:
        raise ServerError(None, encode({"error": assembler.error}), {})
    return known
