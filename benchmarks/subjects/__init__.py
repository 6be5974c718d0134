"""What is measured. Each module imports its own product, so each runs in its own environment."""

from pathlib import Path
from typing import Protocol


class Subject(Protocol):
    """Every method but `open` may block for ever: a session ends by parking in its model call."""

    def open(self, path: Path, *, to_resume: bool) -> None: ...

    def start(self, session: int) -> None: ...

    def resume(self) -> None:
        """Go on with session 0."""

    def fork(self, turn: int) -> None:
        """Fork session 0 after this many turns, and go on with the fork."""

    def settle(self, path: Path) -> None:
        """Leave the files that a killed process left as a clean close would."""
