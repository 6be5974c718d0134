"""`durable-agent worker`: executes the runs that are queued in a PostgreSQL journal."""

import logging
import os
import signal

import click

from ..._api import host
from ..._client import client_for
from ..._core.data import visible
from ..._core.errors import InvalidInput
from ..._storage.address import FORM, Url
from ..._storage.backends import log_for


@click.command()
@click.argument("source")
@click.option("--journal", metavar="URL", help=f"By default, {host.JOURNAL_VARIABLE}.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000),
    default=32,
    show_default=True,
    metavar="N",
    help="How many runs it works on at once. One that waits for a person does not count.",
)
@click.option(
    "--grace",
    type=click.FloatRange(0),
    default=600,
    show_default=True,
    metavar="SECONDS",
    help="How long calls in flight get to finish after SIGTERM or Ctrl-C.",
)
def worker(source: str, journal: str | None, concurrency: int, grace: float) -> None:
    """Run agents for a journal on PostgreSQL, until it is stopped.

    SOURCE is a Python file, a module, or a notebook, whose set-up cells are run. The worker takes
    the runs that were handed to the queue, if SOURCE defines their agents.
    """
    url = host.resolve(journal) if journal else host.journal_from_environment()
    if not isinstance(url, Url):
        raise InvalidInput(f"A worker needs a journal on PostgreSQL: --journal {FORM}.")
    log_for(url)  # raises a clear error if the PostgreSQL extra is not installed

    from .sources import load

    running = client_for(url).worker(concurrency)
    log = logging.getLogger("durable_agent.worker")
    agents = load(source, url)
    running.open(agents)
    if not (log.handlers or logging.getLogger().handlers):
        logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    asked: list[int] = []

    def stop(number: int, frame: object) -> None:
        running.stop(0 if asked and number == signal.SIGINT else grace)
        asked.append(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    names = visible(", ".join(agent.name for agent in agents))
    log.info("Worker %d is ready for %s, on %s.", os.getpid(), names, url)
    running.run()
    log.info("Worker %d has stopped.", os.getpid())
