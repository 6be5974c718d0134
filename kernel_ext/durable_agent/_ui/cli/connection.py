"""Sends commands to a journal: through a kernel that uses the journal, or else directly."""

import os
import queue
from pathlib import Path
from typing import Any

from ..._client import this_process
from ..._core import errors
from ..._core.data import Json
from ..._records import kernels
from ..._storage.address import Url, as_text
from ..._storage.duckdb.lock import holder_of
from ..notebook.finding import home_of
from ..views.service import Service
from .target import Target

REPLY_TIMEOUT = 60


class KernelGone(errors.DurableAgentError):
    pass


class KernelLine:
    """A connection to one kernel's control channel."""

    def __init__(self, kernel: kernels.Kernel) -> None:
        from jupyter_client.blocking.client import BlockingKernelClient

        self.kernel = kernel
        self._client = BlockingKernelClient(connection_file=kernel.connection_file)
        try:
            self._client.load_connection_file()
        except (OSError, ValueError):
            raise KernelGone("The kernel has gone. Nothing was sent to it.") from None
        self._client.start_channels(shell=False, iopub=False, stdin=False, hb=False)

    def call(self, method: str, **params: Any) -> Json:
        content = {"method": method, "params": params}
        request = self._client.session.msg("durable_agent_request", content)
        self._client.control_channel.send(request)
        for _ in range(4 * REPLY_TIMEOUT):
            try:
                reply = self._client.get_control_msg(timeout=0.25)
            except queue.Empty:
                if not self.kernel.alive:
                    break
                continue
            if reply["parent_header"].get("msg_id") == request["msg_id"]:
                return _result(reply["content"])
        what = "does not answer" if self.kernel.alive else "died before it answered"
        raise KernelGone(
            f"The kernel (pid {self.kernel.pid}) {what}. It may have acted all the same: "
            "`durable-agent show` tells."
        )

    def close(self) -> None:
        self._client.control_channel.close()
        self._client.context.destroy(linger=0)


def _result(reply: dict[str, Any]) -> Json:
    if reply["status"] == "ok":
        return reply["result"]
    kind = errors.JournalBusy if reply["ename"] == "JournalBusy" else errors.DurableAgentError
    raise kind(reply["error"])


class Connection:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._line: KernelLine | None = None
        self._direct = Service(target.direct)
        if notebook := target.notebook:
            this_process.find_home = lambda: home_of(notebook)

    def line(self) -> KernelLine | None:
        """Connect to a kernel that uses the target's journals, if there is one.

        The kernel that has the file locked is preferred, and then the newest kernel.
        """
        journals = [] if self.target.url else self.target.journals()
        holders = {holder_of(journal) for journal in journals if isinstance(journal, Path)}
        users = kernels.using([*map(as_text, journals)])
        if (notebook := self.target.notebook) and any(isinstance(j, Url) for j in journals):
            # Another notebook's kernel has other agents, and other conversations.
            users = [kernel for kernel in users if kernel.notebook == os.path.realpath(notebook)]
        found = sorted(users, key=lambda kernel: kernel.pid not in holders)
        if self._line and [self._line.kernel] != found[:1]:
            self.close()
        if found and self._line is None:
            self._line = KernelLine(found[0])
        return self._line

    def call(self, method: str, **params: Any) -> Json:
        line = self.line()
        if line is None:
            return self._direct.call(method, params)
        return line.call(method, journals=list(map(as_text, self.target.journals())), **params)

    def close(self) -> None:
        line, self._line = self._line, None
        if line:
            line.close()
