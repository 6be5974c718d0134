"""`MCPTools`: the tools of an MCP server, for an agent's `tools=`."""

import importlib.util
import logging
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..._api.launcher import is_amount
from ..._api.toolkit import Listing, Server, legal
from ..._core.errors import InvalidInput, listing
from ..._core.settings import ReplayPolicy
from ..._tools.function import Policy
from ..._tools.interface import Tool
from .address import Address, Command, address_of
from .config import read_config

if TYPE_CHECKING:
    from .server import Known

Approval = Policy | Collection[str] | Mapping[str, Policy] | None

_log = logging.getLogger("durable_agent")


@dataclass
class _Options:
    """The options of `MCPTools`. They refer to tools by the server's own names for them."""

    name: str | None = None
    include: Collection[str] | None = None
    safe: Collection[str] = ()
    needs_approval: Approval = None
    trust_hints: bool = False
    use_instructions: bool = False
    timeout: float | None = 120
    connect_timeout: float = 60

    def __post_init__(self) -> None:
        self.include = None if self.include is None else _names("include", self.include)
        self.safe = _names("safe", self.safe)
        gated = self.needs_approval
        if isinstance(gated, Iterable) and not isinstance(gated, Mapping):
            gated = self.needs_approval = dict.fromkeys(_names("needs_approval", gated), True)
        policies = gated.values() if isinstance(gated, Mapping) else [gated]
        if not all(each is None or type(each) is bool or callable(each) for each in policies):
            raise InvalidInput(
                "needs_approval is a bool, a function of the dict of arguments, a dict of those "
                "by tool, or a list of tools."
            )
        if not (self.name is None or (isinstance(self.name, str) and self.name.strip())):
            raise InvalidInput(f"name is a word for the server, not {self.name!r}.")
        for option in ("trust_hints", "use_instructions"):
            if type(getattr(self, option)) is not bool:
                raise InvalidInput(f"{option} is True or False, not {getattr(self, option)!r}.")
        if not (
            is_amount(self.connect_timeout) and (self.timeout is None or is_amount(self.timeout))
        ):
            raise InvalidInput("timeout and connect_timeout are numbers of seconds above zero.")

    def rules(self, tool: str, hints: Any) -> tuple[ReplayPolicy, Policy]:
        """Return a tool's replay policy and its approval policy."""
        trusted = hints if self.trust_hints else None
        harmless = tool in self.safe or bool(trusted and trusted.read_only_hint)
        repeatable = harmless or bool(trusted and trusted.idempotent_hint)
        gated: Any = self.needs_approval
        if isinstance(gated, Mapping):
            gated = gated.get(tool)
        if gated is None:
            gated = not harmless
        return "safe" if repeatable else "never", gated


def _names(option: str, given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InvalidInput(f"{option} is a list of the server's names for tools, not {given!r}.")
    return tuple(map(str, names))


class MCPTools:
    """The tools of an MCP server. By default, they are unsafe and wait for approval.

    The constructor connects to the server. If that fails, it keeps trying in the background.
    Meanwhile, prompts are refused with the reason, and unfinished runs wait.

    Args:
        command: A program and its arguments, for a server that uses stdio.
        url: The address of a server that uses HTTP.
        env: Variables for the program. It inherits only a few of ours, such as PATH and HOME.
        cwd: Where the program runs. By default, the current working folder.
        headers: Sent with every HTTP request.
        transport: "http", or the older "sse". By default "sse" if the URL ends in /sse.
        name: The server's name in messages, and the prefix for tools whose names collide.
        include: The only tools to offer. This and the options below use the server's tool names.
        safe: Tools that run without approval, and may run again after a crash.
        needs_approval: A bool or a predicate, as for `@tool`; a dict of those by tool; or a list
            of tools that wait for approval although they are safe.
        trust_hints: Treat tools that the server marks read-only as safe, and tools that it marks
            idempotent as safe but in need of approval.
        use_instructions: Add the server's own instructions to the agent's.
        timeout: Seconds after which a call is abandoned.
        connect_timeout: Seconds for the server to start and list its tools.
    """

    def __init__(
        self,
        command: Command | None = None,
        *,
        url: str | None = None,
        env: Mapping[str, object] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, object] | None = None,
        transport: str | None = None,
        name: str | None = None,
        include: Collection[str] | None = None,
        safe: Collection[str] = (),
        needs_approval: Approval = None,
        trust_hints: bool = False,
        use_instructions: bool = False,
        timeout: float | None = 120,
        connect_timeout: float = 60,
    ) -> None:
        if isinstance(command, str) and command.startswith(("http://", "https://")) and not url:
            command, url = None, command
        flags, limits = (trust_hints, use_instructions), (timeout, connect_timeout)
        options = _Options(name, include, safe, needs_approval, *flags, *limits)
        self._toolset = _Toolset(address_of(command, cwd, env, url, headers, transport), options)
        self._toolset.wait_for_start()

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], *servers: str, **options: Any) -> list[Self]:
        """Connect to the servers of an `mcpServers` JSON file. The list can go in `tools=`.

        Args:
            path: The file. Its commands are run, so read it first if it is not your own.
            servers: The names of the servers to use. By default, all that are not disabled.
            options: The options of `MCPTools`, from `include` on. For several servers, give
                `include`, `safe`, and a `needs_approval` that names tools, as a dict by server.
        """
        if unknown := options.keys() - (_Options.__annotations__.keys() - {"name"}):
            raise InvalidInput(f"from_config takes no {listing(sorted(unknown))}. Use the file.")
        addresses, named = read_config(Path(path).expanduser().absolute(), servers)
        chosen = {
            name: _Options(name, **_options_for(name, addresses, named, options))
            for name in addresses
        }
        # Start all the servers before waiting for any, so that they start in parallel.
        toolsets = [_Toolset(address, chosen[name]) for name, address in addresses.items()]
        for toolset in toolsets:
            toolset.wait_for_start()
        return [cls._from_toolset(toolset) for toolset in toolsets]

    @classmethod
    def _from_toolset(cls, toolset: "_Toolset") -> Self:
        made = super().__new__(cls)
        made._toolset = toolset
        return made

    @property
    def name(self) -> str:
        """The given name, or else the name that the server reports, or else its program or host."""
        return self._toolset.name

    @property
    def names(self) -> list[str]:
        """The names of the tools, as a model sees them unless they collide with other names."""
        return [*map(legal, self._toolset.listing().names)] if self._toolset.has_listing else []

    def close(self) -> None:
        """Disconnect, and end the program. A later call connects again."""
        self._toolset.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        summary = listing(self.names) if self._toolset.has_listing else "not connected"
        return f"<MCPTools {self.name}: {summary}>"

    def __tool_server__(self) -> Server:
        return self._toolset


class _Toolset:
    """The tools of one MCP server, with the user's options applied. Making it starts the server."""

    def __init__(self, address: Address, options: _Options) -> None:
        if importlib.util.find_spec("mcp") is None:
            raise InvalidInput("MCPTools needs the MCP SDK. Run: pip install 'mcp==2.4.*'")
        from . import server as mcp_server

        self._options = options
        self._cached: tuple[Known, Listing] | None = None
        self._lease, self._started = mcp_server.start(address, options.connect_timeout)
        self._server = self._lease.server

    def wait_for_start(self) -> None:
        """Wait for the first attempt to connect. Warn if it fails, or if a named tool is absent."""
        try:
            connected = self._started.result()
        except KeyboardInterrupt:
            from .server import on_loop

            on_loop(self._server.stop(at_once=False))
            raise
        if not (connected and (known := self._server.known)):
            _log.warning("%s", self._absent())
            return
        options, gated = self._options, self._options.needs_approval
        named = {
            *(options.include or ()),
            *options.safe,
            *(gated if isinstance(gated, dict) else ()),
        }
        if unknown := sorted(named - known.tools.keys()):
            text = "The MCP server %r has no tool %s now. It has %s."
            _log.warning(text, self.name, listing(unknown), listing(known.tools, 50))

    @property
    def name(self) -> str:
        known, address = self._server.known, self._server.address
        return (
            self._options.name or address.secrets.in_result(known and known.name) or address.label
        )

    @property
    def has_listing(self) -> bool:
        return self._server.known is not None

    def close(self) -> None:
        from .server import on_loop

        on_loop(self._server.stop(at_once=True)).result()

    def _absent(self) -> str:
        return f"The MCP server {self.name!r} is not connected yet. {self._server.trouble}"

    def prepare(self) -> None:
        from .server import on_loop

        if self._server.known is None:
            on_loop(self._server.start()).result()

    def listing(self) -> Listing:
        if (known := self._server.known) is None:
            raise InvalidInput(self._absent())
        if self._cached is None or self._cached[0] is not known:
            self._cached = known, self._list(known)
        return self._cached[1]

    def _list(self, known: "Known") -> Listing:
        from .tool import MCPTool

        options, lease = self._options, self._lease

        def make(own_name: str, name: str, label: str) -> Tool:
            listed = known.tools.get(own_name) or known.withdrawn[own_name]
            replay, needs_approval = options.rules(own_name, listed.annotations)
            return MCPTool(
                lease,
                listed,
                name=name,
                label=label,
                replay=replay,
                needs_approval=needs_approval,
                timeout=options.timeout,
                withdrawn=own_name in known.withdrawn,
            )

        # Sorted, so that a change in the server's order does not count as a change of the agent.
        names, withdrawn = (
            tuple(
                sorted(name for name in tools if options.include is None or name in options.include)
            )
            for tools in (known.tools, known.withdrawn)
        )
        instructions = known.instructions if options.use_instructions else ""
        return Listing(
            self.name, names, withdrawn, lease.server.address.secrets.in_result(instructions), make
        )


def _options_for(
    server: str, servers: Collection[str], named: Collection[str], options: dict[str, Any]
) -> dict[str, Any]:
    """Select one server's options. Tools of the same name on two servers need not both be safe.

    `named` has all the servers in the file, including those that are skipped.
    """
    own = dict(options)
    for option in options.keys() & {"include", "safe", "needs_approval"}:
        given = own.pop(option)
        if isinstance(given, Mapping) and given.keys() <= {*named}:
            if server in given:
                own[option] = given[server]
        elif given and isinstance(given, Iterable) and len(servers) > 1:
            raise InvalidInput(
                f'Give {option} by server, as in {option}={{"{server}": [...]}}. '
                f"The servers are {listing(servers)}."
            )
        else:
            own[option] = given
    return own
