"""Workers as processes of their own, with the tools of `World`."""

import os
import signal

from support.command import COMMAND
from support.waiting import until
from support.warm import Warm
from support.world import AGENT, TOOLS

QUICK = {"DURABLE_AGENT_HEARTBEAT": "0.5"}


class WorkerProcess:
    def __init__(self, folder, number, arguments, env):
        self._log = folder / f"worker-{number}.log"
        with self._log.open("w") as log:
            self.process = Warm(
                [*COMMAND, "worker", *arguments],
                cwd=folder,
                env=os.environ | env,
                stdout=log,
                stderr=log,
            )
        self.pid = self.process.pid

    @property
    def said(self):
        return self._log.read_text()

    def ready(self):
        until(lambda: "is ready" in self.said or self.process.poll() is not None, what="a worker")
        assert self.process.poll() is None, self.said
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Fleet:
    def __init__(self, folder, url):
        self.folder, self.url, self.workers = folder, url, []
        self.define(TOOLS + AGENT)

    def define(self, code, source="agents.py"):
        (self.folder / source).write_text(code)

    def start(self, *options, source="agents.py", env=QUICK, url=None):
        """It may not be ready yet."""
        arguments = [source, "--journal", url or self.url, *options]
        self.workers.append(WorkerProcess(self.folder, len(self.workers), arguments, env))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.kill()
        for worker in self.workers:
            print(*(line for line in worker.said.splitlines() if "did" not in line), sep="\n")
            assert "Traceback" not in worker.said
