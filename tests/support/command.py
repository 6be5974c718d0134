"""`durable-agent`, as a process of its own."""

import sys

from support import warm

COMMAND = [sys.executable, "-c", "from durable_agent._ui.cli.main import main; main()"]


def cli(*arguments, status=0, **options):
    done = warm.run([*COMMAND, *arguments], **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr
