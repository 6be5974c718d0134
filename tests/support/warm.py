"""`Popen` for Python programs, forked from a process that has imported the big libraries already.

They are real processes, with their own ids, signals and exits. Most of the time that a kernel or
a server takes to start goes on imports, and the tests start hundreds. Our own package is not
imported early. Tests that depend on a process's parent, or on a fresh start, use plain `Popen`.
"""

import contextlib
import gc
import importlib
import inspect
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile

import jupyter_client.launcher

LIBRARIES = """
    anywidget click duckdb ipykernel.debugger ipykernel.ipkernel ipykernel.kernelapp markdown_it
    jupyter_server.serverapp jupyterlab.labapp nbclient.cli nbconvert openai psutil pydantic.main
    anyio._backends._asyncio docstring_parser filelock genai_prices genai_prices.data httpcore2
    jsonpatch procrastinate psycopg pydantic.dataclasses
"""


class Warm(subprocess.Popen):
    def _execute_child(self, *args, **kwargs):
        given = inspect.signature(super()._execute_child).bind(*args, **kwargs).arguments
        pipes = ["p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite"]
        streams = [given[name] for name in ("p2cread", "c2pwrite", "errwrite")]
        order = {
            "arguments": [str(word) for word in given["args"][1:]],
            "folder": str(given["cwd"] or os.getcwd()),  # noqa: PTH109
            "environment": dict(given["env"] or os.environ),
        }
        self._line = socket.socket(socket.AF_UNIX)
        self._line.connect(_address())
        socket.send_fds(self._line, [b"."], [n if fd == -1 else fd for n, fd in enumerate(streams)])
        self._line.sendall(json.dumps(order).encode() + b"\n")
        self.pid, self._child_created = int(self._line.recv(16, socket.MSG_WAITALL)), True
        self._close_pipe_fds(*(given[name] for name in pipes))

    def _try_wait(self, flags):
        if not select.select([self._line], [], [], 0 if flags else None)[0]:
            return 0, 0
        with self._line:
            return self.pid, int(self._line.recv(16, socket.MSG_WAITALL))

    def _internal_poll(self, *args, **kwargs):
        if self.returncode is None and (found := self._try_wait(os.WNOHANG))[0]:
            self._handle_exitstatus(found[1])
        return self.returncode


def run(command, *, input=None, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with Warm(command, text=True, **pipes, **options) as process:
        printed = process.communicate(input)
    return subprocess.CompletedProcess(command, process.returncode, *printed)


_running = contextlib.ExitStack()
_addresses = []


def _address():
    """The nursery starts on first use, so tests that need none do not wait for it."""
    if not _addresses:
        folder = _running.enter_context(tempfile.TemporaryDirectory())
        listener = _running.enter_context(
            socket.create_server(f"{folder}/s", family=socket.AF_UNIX)
        )
        # Not as a script, which would put this folder, with its notebook.py, on the import path.
        code = f"import runpy, sys; del sys.path[0]; runpy.run_path({__file__!r}, None, '__main__')"
        command = [sys.executable, "-c", code, str(listener.fileno())]
        _running.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
        )
        _addresses.append(listener.getsockname())
    return _addresses[0]


@contextlib.contextmanager
def warm_kernels():
    cold, jupyter_client.launcher.Popen = jupyter_client.launcher.Popen, Warm
    with _running:
        yield
    jupyter_client.launcher.Popen = cold


def _nursery(listener):
    """Returns only in a new process, with what that is to run."""
    for name in LIBRARIES.split():
        importlib.import_module(name)
    gc.freeze()
    _addresses.append(listener.getsockname())
    jupyter_client.launcher.Popen = Warm
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as line:
            if os.fork() == 0:
                listener.close()
                return _watch_over(line)
    os._exit(0)


def _watch_over(line):
    """Reports the program's exit, and kills it if whoever started it has gone."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(line, 1, 3)[1]
    with line.makefile() as text:
        order = json.loads(text.readline())
    if (child := os.fork()) == 0:
        os.setsid()
        line.sendall(b"%16d" % os.getpid())
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        return order
    for stream in streams:
        os.close(stream)
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if select.select([line], [], [], 0.01)[0]:
            os.kill(child, signal.SIGKILL)
    with contextlib.suppress(OSError):
        line.sendall(b"%16d" % ended[1])
    os._exit(0)


def _become(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        stream = os.fdopen(number, "w" if number else "r", 1 if number == 2 else -1, closefd=False)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    sys.path.insert(0, "")
    option, program, *rest = [word for word in arguments if not word.startswith("-X")]
    sys.argv = [option, *rest]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(compile(program, "<string>", "exec"), {"__name__": "__main__"})


if __name__ == "__main__":
    _become(**_nursery(socket.socket(fileno=int(sys.argv[1]))))
