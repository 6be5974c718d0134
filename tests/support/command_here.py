"""`durable-agent` in this process, which saves a second where another adds nothing."""

from click.testing import CliRunner

from durable_agent._ui.cli.main import main


def cli_here(*arguments, status=0):
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output
