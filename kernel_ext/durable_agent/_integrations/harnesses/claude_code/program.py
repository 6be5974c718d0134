"""Runs one Claude Code process, and acts as the transport for the SDK's client.

The SDK's own transport cannot be wrapped with `Link.guarded`. The SDK's `SessionStore` is written
in the background, and it resumes in a substitute settings folder with a copy of the user's login.
So we start the program ourselves, and read the transcript from its output frames, in order with its
other messages.
"""

import asyncio
import contextlib
import json
import logging
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from ...._core.errors import DurableAgentError, NotFound
from ...models.harness import Link, Send
from .calls import LONGEST_WAIT, SERVER, Calls
from .transcript import Json, Transcript, blocks_of
from .usage import Meter

TESTED = "2.1.358"

# These tools contain other calls, outlive the prompt, move the transcript, or need a terminal.
_TURNED_OFF = (
    "Agent,Task,Workflow,ListAgents,SendMessage,Monitor,TaskStop,ScheduleWakeup,RemoteTrigger,"
    "CronCreate,CronDelete,CronList,EnterWorktree,ExitWorktree,AskUserQuestion,EnterPlanMode,"
    "ExitPlanMode"
)
_FLAGS = (
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--session-mirror",
    "--await-initialize",  # so that nothing runs before our hooks are in place
    "--permission-mode=default",
    "--permission-prompt-tool=stdio",
    "--system-prompt-snapshot=off",  # otherwise changed instructions would be ignored
    f"--disallowedTools={_TURNED_OFF}",
)
_ENV = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_AGENT_SDK_VERSION": sdk.__version__,
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": "0",
    "CLAUDE_CODE_RESUME_INTERRUPTED_TURN": "",
    "CLAUDE_CODE_SKIP_PROMPT_HISTORY": "",
    "CLAUDECODE": "",
}
_MIRROR_WAIT = 60
_EXIT_WAIT = 5


@contextlib.asynccontextmanager
async def running(
    link: Link, path: str, cwd: Path, model: str | None, env: Mapping[str, str]
) -> AsyncIterator[Send]:
    transcript = Transcript(link)
    command = [path, *_FLAGS]
    if model:
        command.append(f"--model={model}")
    if restored := await transcript.restore():
        command.append(f"--resume={restored}")
    if link.instructions:
        instructions = link.scratch / "instructions.md"
        instructions.write_text(link.instructions, encoding="utf-8", errors="replace")
        command.append(f"--append-system-prompt-file={instructions}")
    if link.tools:
        server = {"type": "sdk", "name": SERVER, "alwaysLoad": True, "timeout": LONGEST_WAIT * 1000}
        command += ["--mcp-config", json.dumps({"mcpServers": {SERVER: server}})]
    process = await link.launch(command, {**env, **_ENV, "PWD": str(cwd)})
    program = _Program(link, cwd, process, transcript, path)
    try:
        await program.client.connect()
        yield program.send
    finally:
        program.stop()
        await program.client.disconnect()


class _Program(sdk.Transport):
    def __init__(
        self, link: Link, cwd: Path, process: Process, transcript: Transcript, path: str
    ) -> None:
        assert process.stdin and process.stdout
        self._link, self._process, self._transcript, self._path = link, process, transcript, path
        self._stdin, self._stdout = process.stdin, process.stdout
        self._calls, self._meter = Calls(link, cwd, self._mirrored), Meter(link)
        self._changed = asyncio.Condition()
        self._replying = False
        self._streamed = ""
        """The id of the last reply that was streamed."""
        self._ended: set[str] = set()
        self._fault: str | None = None
        self._result: Json | None = None
        self.client = sdk.ClaudeSDKClient(self._calls.options(), self)

    async def send(self, prompt: str) -> str:
        answer = asyncio.create_task(self._answer(prompt))
        try:
            either: list[asyncio.Future[Any]] = [answer, self._calls.failure]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._calls.failure.done():
                raise self._calls.failure.result()
            return answer.result()
        finally:
            answer.cancel()
            await asyncio.gather(answer, return_exceptions=True)

    async def _answer(self, prompt: str) -> str:
        async def messages() -> AsyncIterator[Json]:
            # A slash command can clear the transcript, or run a shell command past the gate.
            verbatim = {"client_composed": True} if prompt.lstrip().startswith("/") else {}
            yield {"type": "user", "message": {"role": "user", "content": prompt}, **verbatim}

        await self.client.query(messages())
        async for _ in self.client.receive_response():
            pass
        if self._result is None:
            raise DurableAgentError("Claude Code stopped before it had answered.")
        await self._calls.settle()
        # Claude Code writes the end of its transcript when it exits.
        await self.end_input()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_WAIT):
                async for _ in self.client.receive_messages():
                    pass
        text = "; ".join(self._result.get("errors") or []) or str(self._result.get("result") or "")
        if self._fault == "authentication_failed":
            raise NotFound(
                f"Claude Code has no login that works ({text}). Run `{self._path} auth login` in "
                "a terminal, or set ANTHROPIC_API_KEY."
            )
        if self._result.get("is_error"):
            raise DurableAgentError(f"Claude Code failed: {text or self._result.get('subtype')}")
        return text

    async def _mirrored(self, call: str) -> None:
        """Wait until the journal has the reply that contains this call, and all results so far.

        Claude Code asks about a call while the rest of the reply is still streaming.
        """

        def is_stored() -> bool:
            return call in self._transcript.calls and self._ended <= self._transcript.results

        async with self._changed:
            await self._changed.wait_for(lambda: not self._replying)
            try:
                async with asyncio.timeout(_MIRROR_WAIT):
                    await self._changed.wait_for(is_stored)
            except TimeoutError:
                raise DurableAgentError(
                    "Claude Code did not report its transcript, so it was stopped. "
                    "See whether one of its settings turns transcripts off."
                ) from None

    async def _see(self, frame: Json) -> None:
        match frame:
            case {"parent_tool_use_id": str()}:
                pass
            case {"type": "transcript_mirror", "entries": entries}:
                await self._transcript.add(entries)
            case {"type": "stream_event", "event": event}:
                self._see_event(event)
            case {"type": "assistant", "error": str(fault)}:
                self._replying, self._fault = False, fault
            case {"type": "assistant", "message": message}:
                self._fault = None
                self._calls.see(frame)
                if message.get("id") != self._streamed:
                    self._replying = False
                    self._link.say("".join(block.get("text", "") for block in message["content"]))
            case {"type": "user"}:
                ended = {result["tool_use_id"] for result in blocks_of(frame, "tool_result")}
                self._ended |= ended & self._transcript.calls
                self._calls.see(frame)
            case {"type": "result"}:
                self._replying, self._result = False, frame
                self._meter.settle(frame.get("modelUsage") or {})
            case {"subtype": "init", "claude_code_version": version} if version != TESTED:
                logging.getLogger("durable_agent").warning(
                    "Claude Code %s has not been tested with durable-agent; %s has.",
                    version,
                    TESTED,
                )
        async with self._changed:
            self._changed.notify_all()

    def _see_event(self, event: Json) -> None:
        self._meter.see(event)
        match event:
            case {"type": "message_start", "message": {"id": id}}:
                self._replying, self._streamed = True, id
            case {"type": "message_stop"}:
                self._replying = False
            case {"delta": {"type": "text_delta", "text": text}}:
                self._link.say(text)

    def stop(self) -> None:
        self._calls.abandon()
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                self._process.terminate()

    async def read_messages(self) -> AsyncIterator[Json]:
        has_started = False
        while line := await self._line():
            if line.startswith(b"{"):
                frame = json.loads(line)
                has_started |= frame.get("type") == "control_response"
                await self._see(frame)
                yield frame
        if not has_started:  # otherwise the client would wait a minute for the handshake
            errors = (self._result or {}).get("errors") or []
            raise DurableAgentError(" ".join(["Claude Code did not start.", *errors]))

    async def _line(self) -> bytes:
        """Read a line of any length, because a line may contain an image."""
        line = b""
        while True:
            try:
                return line + await self._stdout.readuntil()
            except asyncio.LimitOverrunError as error:
                line += await self._stdout.readexactly(error.consumed)
            except asyncio.IncompleteReadError:
                return b""

    async def write(self, data: str) -> None:
        with contextlib.suppress(ConnectionError):  # the reader reports that the process ended
            self._stdin.write(data.encode())
            await self._stdin.drain()

    async def connect(self) -> None:
        pass

    def is_ready(self) -> bool:
        return not self._stdin.is_closing()

    async def end_input(self) -> None:
        self._stdin.close()

    async def close(self) -> None:
        await self.end_input()
